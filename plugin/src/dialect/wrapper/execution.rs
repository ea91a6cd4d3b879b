//! What is known of a command while it runs.

use std::cell::Cell;

use super::sandbox::Sandbox;
use crate::dialect::watch::Watch;
use crate::error::{Error, Kind};
use crate::link::Failure;
use crate::platform::Console;

pub(super) struct Execution<'a> {
    pub sandbox: &'a Sandbox<'a>,
    pub console: &'a dyn Console,
    /// Whether the command is known to have started.
    pub started: Watch<bool>,
    /// Whether its start may have arrived.
    pub in_doubt: Cell<bool>,
    pub over: Watch<bool>,
    pub signals: Cell<u32>,
}

impl Execution<'_> {
    /// Adds to a failure what is known about the command.
    pub(super) fn explain(&self, failure: Failure) -> Error {
        let error = failure.into_error(self.sandbox.call);
        let (kind, known) = match error.kind {
            Kind::LeaseLost => return error,
            _ if self.started.get() => {
                (Kind::OutcomeUnknown, "the command started, but not all of its result came")
            }
            _ if self.in_doubt.get() => {
                (Kind::OutcomeUnknown, "the command may have started, and was not sent again")
            }
            kind => (kind, "the command did not run"),
        };
        Error { kind, message: format!("{known}: {}", error.message), ..error }
    }
}
