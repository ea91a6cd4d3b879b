//! What a check is.

use futures_util::future::LocalBoxFuture;

use crate::fixture::Fixture;

/// What a check that passes has to add, if anything.
pub(super) type Checked = anyhow::Result<String>;

/// The error of a check that has found no way to tell, which is then reported as skipped.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Inconclusive(pub String);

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
    pub(super) run: for<'a> fn(&'a Fixture) -> LocalBoxFuture<'a, Checked>,
}

/// Makes a [`Check`] of an `async fn(&Fixture)` that gives `()` or a remark.
macro_rules! check {
    ($name:literal, $function:expr) => {
        $crate::check::Check::new($name, |fixture| {
            Box::pin(async move { $function(fixture).await.map($crate::check::Remark::text) })
        })
    };
}
pub(super) use check;

pub(super) trait Remark {
    fn text(self) -> String;
}

impl Remark for () {
    fn text(self) -> String {
        String::new()
    }
}

impl Remark for String {
    fn text(self) -> String {
        self
    }
}

impl Check {
    pub(super) fn new(
        name: &'static str,
        run: for<'a> fn(&'a Fixture) -> LocalBoxFuture<'a, Checked>,
    ) -> Self {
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
