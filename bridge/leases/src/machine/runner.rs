//! The bridge's own requests to a runner. Code in the sandbox can forge all that comes back.

use bridge_wire::command::Directory;
use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::lease::StopCause;
use bridge_wire::runner::{RunnerStatus, Stop};
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use super::{Halt, Machine, Progress};
use crate::effects::{Outcome, RunnerCall, Task};
use crate::endpoint::Endpoint;
use crate::request::Target;
use crate::sleep::Phase;
use crate::tasks::Work;

const STATUS_TIMEOUT_MS: u64 = 3_000;
const CALL_TIMEOUT_MS: u64 = 35_000;
/// How long a failed request waits to learn whether its runner has died.
const DEATH_NOTICE_MS: u64 = 400;

fn unreachable(cause: impl std::fmt::Display) -> ErrorBody {
    let message = format!("the sandbox's runner did not answer: {:.300}", cause.to_string());
    ErrorBody::new(ErrorCode::Unavailable, message)
}

/// No retry would help, and the sandbox is left as it is.
fn no_such_route(endpoint: Endpoint) -> ErrorBody {
    let path = endpoint.path();
    let message = format!("the sandbox's runner is too old for this: it has no route {path}");
    ErrorBody::new(ErrorCode::Unsupported, message)
        .with_hint("save what you need from it, destroy the lease, and acquire a new one")
}

impl Machine {
    /// Asks the open lease's runner how it is, and believes its idleness as far as that goes.
    pub(super) fn status(&mut self, work: Work) -> Progress<RunnerStatus> {
        self.status_at(work, Endpoint::STATUS, self.now)
    }

    /// Its idleness is counted back from `as_of`, so that a slow answer does not pass for activity.
    pub(super) fn status_at(
        &mut self,
        work: Work,
        endpoint: Endpoint,
        as_of: u64,
    ) -> Progress<RunnerStatus> {
        let status: RunnerStatus = self.call(work, endpoint, None, STATUS_TIMEOUT_MS)?;
        let is_word = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
        if status.boot_id.len() > 64 || !status.boot_id.chars().all(is_word) {
            return Err(unreachable("its boot id is not a plain word").into());
        }
        let lease = self.lease()?;
        if lease.boot.id.as_ref().is_some_and(|known| *known != status.boot_id) {
            return Err(self.lose_to_stranger());
        }
        lease.believe_idle(status.idle_ms, as_of);
        lease.meter.hear_cpu_time(status.cpu_ms);
        Ok(status)
    }

    /// Creates a directory, and returns its path as commands see it.
    pub(super) fn make_directory(&mut self, work: Work, path: &str) -> Progress<String> {
        let asked = Directory { path: path.into() };
        let Directory { path } = self.ask_runner(work, Endpoint::DIRECTORIES, &asked)?;
        Directory::check(&path).map_err(unreachable)?;
        Ok(path)
    }

    /// Returns once those commands, and all that they started, have ended.
    pub(super) fn stop_commands(&mut self, work: Work, stop: Stop) -> Progress<()> {
        match self.lease()?.sleep.phase {
            Phase::Stopping { .. } => Err(Halt::Wait),
            Phase::Asleep { .. } | Phase::Waking { .. } => Ok(()),
            _ => self.tell_runner(work, Endpoint::STOP, &stop),
        }
    }

    pub(super) fn tell_runner(
        &mut self,
        work: Work,
        endpoint: Endpoint,
        body: &impl Serialize,
    ) -> Progress<()> {
        self.ask_runner::<IgnoredAny>(work, endpoint, body).map(drop)
    }

    /// Tries up to three times while no answer comes, each with less patience.
    pub(super) fn insist_to_runner(
        &mut self,
        work: Work,
        endpoint: Endpoint,
        body: &impl Serialize,
    ) -> Progress<()> {
        let mut told = self.tell_runner(work, endpoint, body);
        for timeout_ms in [CALL_TIMEOUT_MS / 2, CALL_TIMEOUT_MS / 3] {
            if matches!(&told, Err(Halt::Refuse(error)) if error.error == ErrorCode::Unavailable) {
                let body = Some(json!(body));
                told = self.call::<IgnoredAny>(work, endpoint, body, timeout_ms).map(drop);
            }
        }
        told
    }

    pub(super) fn ask_runner<T: DeserializeOwned>(
        &mut self,
        work: Work,
        endpoint: Endpoint,
        body: &impl Serialize,
    ) -> Progress<T> {
        self.call(work, endpoint, Some(json!(body)), CALL_TIMEOUT_MS)
    }

    /// Decides whether a runner's failure to serve a client's request may be passed on as it is.
    pub(super) fn doubt_runner(
        &mut self,
        work: Work,
        target: &Target,
        status: Option<u16>,
        cause: &str,
    ) -> Progress<()> {
        if self.running(target)?.sleep.files().is_some() {
            return Err(self.unsettled().into());
        }
        // Each of these may mean that the sandbox has stopped or been replaced.
        if matches!(status, None | Some(401 | 410)) {
            self.status(work)?;
        }
        match status {
            None => Err(unreachable(cause).into()),
            Some(401) => Err(unreachable("it refused its key").into()),
            Some(_) => Ok(()),
        }
    }

    fn call<T: DeserializeOwned>(
        &mut self,
        work: Work,
        endpoint: Endpoint,
        body: Option<Value>,
        timeout_ms: u64,
    ) -> Progress<T> {
        let boot_id = self.lease()?.boot.id.clone();
        let is_starting = self.is_booting();
        let body = body.map(|body| body.to_string());
        let call =
            Task::Call(RunnerCall { path: endpoint.path().into(), body, boot_id, timeout_ms });
        let cause = match self.tasks.run(work, call).ok_or(Halt::Wait)? {
            Outcome::Answered { status: 200, body } => {
                return Ok(serde_json::from_str(&body).map_err(unreachable)?);
            }
            Outcome::Answered { body, .. } => {
                let error: ErrorBody = serde_json::from_str(&body).map_err(unreachable)?;
                return Err(match error.error {
                    ErrorCode::LeaseLost | ErrorCode::Unauthorized => self.lose_to_stranger(),
                    ErrorCode::InvalidRequest
                    | ErrorCode::InvalidCwd
                    | ErrorCode::LeaseBusy
                    | ErrorCode::InternalError => {
                        ErrorBody::new(error.error, format!("{:.1000}", error.message)).into()
                    }
                    ErrorCode::NotFound => no_such_route(endpoint).into(),
                    _ => unreachable(error).into(),
                });
            }
            Outcome::Failed { error } => error.message,
            other => format!("{other:?}"),
        };
        if !is_starting {
            self.tasks.run(work, Task::Pause { ms: DEATH_NOTICE_MS }).ok_or(Halt::Wait)?;
        }
        Err(unreachable(cause).into())
    }

    /// The runner there is not the one that the lease started, so that one has gone.
    fn lose_to_stranger(&mut self) -> Halt {
        let cause = "another runner answers in its place";
        if self.is_booting() {
            self.fail_start(unreachable(cause));
        } else {
            let cause = StopCause::Platform { message: cause.into() };
            self.stopped(&cause, self.now, self.files_in_place());
        }
        Halt::Wait
    }
}
