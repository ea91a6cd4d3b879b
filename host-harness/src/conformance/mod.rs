//! Checks of the component and a bridge, through the fake host. `conformance` runs them all, and
//! `doctor` those that tell an operator whether a deployment works.

mod bench;
mod commands;
mod files;
mod lifecycle;
mod output;
mod setup;
mod terminals;

use std::cell::Cell;
use std::time::{Duration, Instant};

use futures_util::future::LocalBoxFuture;

use self::bench::Bench;
use crate::bindings::Bridge;
use crate::error::Error;
use crate::provider::Provider;

/// Long enough for a cold start at Cloudflare's worst.
const TIME_LIMIT: Duration = Duration::from_secs(180);

/// What a check that passes has to add, if anything.
type Checked = anyhow::Result<String>;

#[derive(Clone, Copy)]
pub struct Check {
    /// A sentence about behaviour.
    pub name: &'static str,
    /// Whether `doctor` runs it.
    pub in_doctor: bool,
    /// The bridge capability without which it is skipped.
    needs: Option<&'static str>,
    /// Whether later checks make no sense once it has failed.
    vital: bool,
    /// What to do about a failure that brings no hint of its own.
    fix: &'static str,
    run: for<'a> fn(&'a Bench) -> LocalBoxFuture<'a, Checked>,
}

/// Makes a [`Check`] of an `async fn(&Bench)` that gives `()` or a remark.
macro_rules! check {
    ($name:literal, $function:expr) => {
        $crate::conformance::Check::new($name, |bench| {
            Box::pin(async move { $function(bench).await.map($crate::conformance::Remark::text) })
        })
    };
}
use check;

trait Remark {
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
    fn new(name: &'static str, run: for<'a> fn(&'a Bench) -> LocalBoxFuture<'a, Checked>) -> Self {
        let fix = "see the calls with `host-harness conformance --transcript`";
        Self { name, in_doctor: false, needs: None, vital: false, fix, run }
    }

    fn needs(self, capability: &'static str) -> Self {
        Self { needs: Some(capability), ..self }
    }

    fn vital(self) -> Self {
        Self { vital: true, ..self }
    }

    fn doctor(self, fix: &'static str) -> Self {
        Self { in_doctor: true, fix, ..self }
    }
}

/// Every check, in the order to run them.
pub fn checks() -> Vec<Check> {
    [
        setup::checks(),
        output::checks(),
        commands::checks(),
        terminals::checks(),
        files::checks(),
        lifecycle::checks(),
    ]
    .concat()
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Passed { remark: String },
    Failed { cause: String, fix: String },
    Skipped { reason: String },
}

#[derive(Clone, Debug)]
pub struct Report {
    pub verdict: Verdict,
    pub time: Duration,
    /// The calls that the check made, and what the plugin logged meanwhile.
    pub transcript: Vec<String>,
}

/// One run of checks against one config. Call [`Suite::clean_up`] at the end, however that comes.
pub struct Suite {
    bench: Bench,
    halted: Cell<bool>,
}

impl Suite {
    /// `config` is the text of a config, as a person would type it.
    pub fn new(provider: Provider, config: &str) -> Self {
        Self { bench: Bench::new(provider, config), halted: Cell::new(false) }
    }

    /// What the bridge is, once a check has asked.
    pub fn bridge(&self) -> Option<&Bridge> {
        self.bench.bridge.get()
    }

    pub async fn run(&self, check: &Check) -> Report {
        let (start, earlier) = (Instant::now(), self.bench.host.transcript().len());
        let verdict = match check
            .needs
            .filter(|need| self.bridge().is_some_and(|bridge| !bridge.can(need)))
        {
            _ if self.halted.get() => Verdict::Skipped { reason: "an earlier check failed".into() },
            Some(need) => Verdict::Skipped { reason: format!("this bridge has no {need}") },
            None => match tokio::time::timeout(TIME_LIMIT, (check.run)(&self.bench))
                .await
                .unwrap_or_else(|late| Err(late.into()))
            {
                Ok(remark) => Verdict::Passed { remark },
                Err(error) => {
                    self.halted.set(check.vital);
                    failure(&error, check.fix)
                }
            },
        };
        Report {
            verdict,
            time: start.elapsed(),
            transcript: self.bench.host.transcript().split_off(earlier),
        }
    }

    /// Destroys every sandbox that a check has left, and gives the errors of those that it couldn't.
    pub async fn clean_up(&self) -> Vec<Error> {
        self.bench.clean_up().await
    }
}

fn failure(error: &anyhow::Error, fix: &str) -> Verdict {
    match error.downcast_ref::<Error>() {
        Some(error) => Verdict::Failed {
            cause: error.message.replace('\n', " "),
            fix: error.hint.as_deref().unwrap_or(fix).into(),
        },
        None => Verdict::Failed { cause: format!("{error:#}"), fix: fix.into() },
    }
}
