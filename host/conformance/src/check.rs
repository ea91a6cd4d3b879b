//! What a check is.

use futures_util::future::LocalBoxFuture;

use crate::fixture::Fixture;

type Body = for<'a> fn(&'a Fixture) -> LocalBoxFuture<'a, anyhow::Result<()>>;

#[derive(Clone, Copy)]
pub struct Check {
    /// A sentence about behaviour.
    pub name: &'static str,
    /// Whether `doctor` runs it.
    pub in_doctor: bool,
    /// The bridge capability without which it is skipped.
    pub(super) needs: Option<&'static str>,
    /// Whether later checks make no sense once it has failed.
    pub(super) vital: bool,
    /// What to do about a failure that brings no hint of its own.
    pub(super) fix: &'static str,
    pub(super) run: Body,
}

/// Makes a [`Check`] of an `async fn(&Fixture)`.
macro_rules! check {
    ($name:literal, $function:expr) => {
        $crate::check::Check::new($name, |fixture| Box::pin($function(fixture)))
    };
}
pub(super) use check;

impl Check {
    pub(super) fn new(name: &'static str, run: Body) -> Self {
        let fix = "see the calls with `host-harness conformance --transcript`";
        Self { name, in_doctor: false, needs: None, vital: false, fix, run }
    }

    pub(super) fn needs(self, capability: &'static str) -> Self {
        Self { needs: Some(capability), ..self }
    }

    pub(super) fn vital(self) -> Self {
        Self { vital: true, ..self }
    }

    pub(super) fn doctor(self, fix: &'static str) -> Self {
        Self { in_doctor: true, fix, ..self }
    }
}
