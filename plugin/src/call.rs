//! One call from the host: its config, whom it is for, and how long it may take.

use std::cell::Cell;
use std::time::Duration;

use crate::config::Config;
use crate::error::{Error, Kind, Result};
use crate::platform::{Platform, Severity};
use crate::wit::types;

#[derive(Clone)]
pub struct Call<'a> {
    pub platform: &'a dyn Platform,
    pub config: Config,
    pub company_id: Option<String>,
    pub environment_id: String,
    pub issue_id: Option<String>,
    /// See WIT's `call.state-folder`.
    pub state_folder: Option<String>,
    /// See WIT's `call.closing`.
    pub closing: Option<u32>,
    clock: Cell<Clock>,
}

#[derive(Clone, Copy)]
enum Clock {
    /// The deadline is by the platform's clock.
    Running {
        deadline: Duration,
    },
    Stopped {
        left: Duration,
    },
}

impl Clock {
    fn start(platform: &dyn Platform, left: Duration) -> Self {
        Self::Running { deadline: platform.now().saturating_add(left) }
    }
}

impl<'a> Call<'a> {
    pub fn new(platform: &'a dyn Platform, given: types::Call) -> Result<Self> {
        let types::Call {
            config,
            company_id,
            environment_id,
            issue_id,
            state_folder,
            closing,
            budget_ms,
        } = given;
        let config = Config::parse(&config).map_err(|findings| {
            let messages: Vec<_> = findings.into_iter().map(|finding| finding.message).collect();
            Error::new(Kind::InvalidConfig, "invalid_config", messages.join(" "))
        })?;
        let clock = Clock::start(platform, Duration::from_millis(budget_ms)).into();
        Ok(Self {
            platform,
            config,
            company_id,
            environment_id,
            issue_id,
            state_folder,
            closing,
            clock,
        })
    }

    pub fn time_left(&self) -> Duration {
        match self.clock.get() {
            Clock::Running { deadline } => deadline.saturating_sub(self.platform.now()),
            Clock::Stopped { left } => left,
        }
    }

    /// Stops the call's clock while it waits for its own caller, who may be a person with a pager.
    pub async fn off_the_clock(&self, wait: impl Future<Output = ()>) {
        let left = self.time_left();
        self.clock.set(Clock::Stopped { left });
        wait.await;
        self.clock.set(Clock::start(self.platform, left));
    }

    /// The same call with at most `budget` left.
    pub fn within(&self, budget: Duration) -> Self {
        let clock = Clock::start(self.platform, budget.min(self.time_left()));
        Self { clock: clock.into(), ..self.clone() }
    }

    /// The same call, ending in time to leave `reserve` for tidying up, or half of what is left.
    pub fn leaving(&self, reserve: Duration) -> Self {
        self.within(self.time_left().saturating_sub(reserve).max(self.time_left() / 2))
    }

    pub fn random<const N: usize>(&self) -> [u8; N] {
        let mut bytes = [0; N];
        for part in bytes.chunks_mut(8) {
            part.copy_from_slice(&self.platform.random().to_le_bytes()[..part.len()]);
        }
        bytes
    }

    pub fn log(&self, severity: Severity, message: &str) {
        self.platform.log(severity, &self.config.redact(message));
    }
}
