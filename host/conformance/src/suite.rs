//! Running checks, and what comes of each.

use std::cell::Cell;
use std::time::{Duration, Instant};

use host_sandbox::{Bridge, Error, Provider};
use tokio::time::timeout;

use crate::check::Check;
use crate::fixture::{Fixture, Inconclusive};

/// Long enough for a cold start at Cloudflare's worst.
const TIME_LIMIT: Duration = Duration::from_secs(180);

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
    fixture: Fixture,
    halted: Cell<bool>,
}

impl Suite {
    /// `config` is the text of a config, as a person would type it.
    pub fn new(provider: Provider, config: &str) -> Self {
        Self { fixture: Fixture::new(provider, config), halted: Cell::new(false) }
    }

    /// What the bridge is, once a check has asked.
    pub fn bridge(&self) -> Option<&Bridge> {
        self.fixture.bridge.get()
    }

    pub async fn run(&self, check: &Check) -> Report {
        let start = Instant::now();
        let earlier = self.fixture.host.transcript().len();
        let verdict = self.judge(check).await;
        let transcript = self.fixture.host.transcript().split_off(earlier);
        Report { verdict, time: start.elapsed(), transcript }
    }

    async fn judge(&self, check: &Check) -> Verdict {
        if self.halted.get() {
            return Verdict::Skipped { reason: "an earlier check failed".into() };
        }
        if let Some(need) = check.needs.filter(|it| self.bridge().is_some_and(|of| !of.can(it))) {
            return Verdict::Skipped { reason: format!("this bridge has no {need}") };
        }
        let run = async {
            (check.run)(&self.fixture).await?;
            self.fixture.tidy().await
        };
        let result = timeout(TIME_LIMIT, run).await.unwrap_or_else(|late| Err(late.into()));
        let remark = self.fixture.remark.take();
        match result {
            Ok(()) => Verdict::Passed { remark },
            Err(error) if error.is::<Inconclusive>() => {
                Verdict::Skipped { reason: error.to_string() }
            }
            Err(error) => {
                self.halted.set(check.vital);
                failure(&error, check.fix)
            }
        }
    }

    /// Destroys every sandbox that a check has left, and gives the errors of those that it couldn't.
    pub async fn clean_up(&self) -> Vec<Error> {
        self.fixture.clean_up().await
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
