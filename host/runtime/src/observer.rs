//! Whoever reads the plugin's log.

use std::fmt::Debug;

use crate::bindings::Severity;

/// Hears what the plugin logs, and what is called.
pub trait Observer: Send + Sync {
    fn log(&self, severity: Severity, message: &str);
    /// A call has returned. Its arguments never include the config.
    fn called(&self, _function: &str, _arguments: &dyn Debug, _result: &dyn Debug) {}
}

pub(crate) struct Unobserved;

impl Observer for Unobserved {
    fn log(&self, _: Severity, _: &str) {}
}
