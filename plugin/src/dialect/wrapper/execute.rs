//! One command from start to end. Following its output, feeding its stdin and passing on controls
//! go on at once.

use std::cell::Cell;
use std::time::Duration;

use bridge_wire::command::{Control, Exit, Start};
use futures_lite::FutureExt;
use futures_lite::future::try_zip;

use super::follow::FIRST_BUDGET;
use super::input::Batch;
use super::{Attempt, Sandbox, TIDY_UP};
use crate::commands::Status;
use crate::dialect::native::latest::Latest;
use crate::error::{Error, Kind, Result};
use crate::link::Failure;
use crate::platform::{Console, Severity};

/// The time from a command's deadline to its exit record: the grace before KILL, and two requests.
const WIND_DOWN: Duration = Duration::from_secs(5);

pub(super) struct Execution<'a> {
    pub sandbox: &'a Sandbox<'a>,
    pub console: &'a dyn Console,
    /// Whether the command is known to have started.
    pub started: Latest<bool>,
    /// Whether its start may have arrived.
    pub in_doubt: Cell<bool>,
    pub over: Latest<bool>,
    signals: Cell<u32>,
}

impl Sandbox<'_> {
    /// Runs a command, at most once.
    pub async fn execute(&self, mut start: Start, console: &dyn Console) -> Result<Status> {
        if start.tool.is_some() || start.terminal.is_some() {
            return Err(Error::needs_our_bridge("a terminal or a native file transfer"));
        }
        let first = Batch::gather(self.call, console).await?;
        let left = self.call.time_left();
        let left = left.saturating_sub(WIND_DOWN).max(left / 2);
        start.timeout_ms = start.timeout_ms.min(left.as_millis() as u64).max(1);
        let execution = Execution {
            sandbox: self,
            console,
            started: Latest::default(),
            in_doubt: Cell::new(false),
            over: Latest::default(),
            signals: Cell::new(0),
        };
        let follow = async {
            let exit = execution.follow(&start, &first).await?;
            execution.over.set(true);
            Ok(exit)
        };
        // A batch that is on its way is seen through, so that no staged file is left.
        let work = async { Ok(try_zip(follow, execution.feed(&first)).await?.0) };
        let result: Result<Exit> = work.or(execution.steer()).await;
        execution.tidy_up(&result).await;
        result.map(|exit| match exit {
            Exit { timed_out: true, .. } => Status::TimedOut,
            Exit { exit_code: Some(code), .. } => Status::Exited(code),
            Exit { signal, .. } => Status::Signalled(signal.unwrap_or_default()),
        })
    }
}

impl Execution<'_> {
    /// Ends only in failure.
    async fn steer(&self) -> Result<Exit> {
        loop {
            let action = match self.console.next_control().await {
                Control::Cancel => "cancel".into(),
                Control::Signal { signal } => signal,
                Control::Resize { .. } => continue,
                Control::Detach => {
                    let refusal = Error::needs_our_bridge("detaching from a command");
                    self.sandbox.call.log(Severity::Warning, &refusal.to_string());
                    continue;
                }
            };
            self.started.until(|started| started).await;
            self.control(self.sandbox, &action).await.map_err(|failure| self.explain(failure))?;
        }
    }

    /// `sandbox` is this one, perhaps with less time.
    async fn control(&self, sandbox: &Sandbox<'_>, action: &str) -> Attempt<()> {
        // A cancel doesn't queue behind a signal that may never have arrived.
        let number = match action {
            "cancel" => action.into(),
            _ => self.signals.replace(self.signals.get() + 1).to_string(),
        };
        let request = sandbox.request("control").with("number", number).with("action", action);
        sandbox.ask(&request).await.map(drop)
    }

    /// A small spool is left for a later command to sweep away, which saves a request.
    async fn tidy_up(&self, result: &Result<Exit>) {
        let call = self.sandbox.call.within(TIDY_UP);
        let sandbox = Sandbox { call: &call, nonce: self.sandbox.nonce.clone(), ..*self.sandbox };
        let forget = sandbox.request("forget").with("stage", sandbox.stage());
        let request = match result {
            Ok(exit) if exit.output_bytes > FIRST_BUDGET / 2 => forget.flag("all", true),
            Err(error) if error.kind == Kind::LeaseLost => return,
            Err(_) if self.started.get() => {
                // Nobody follows it now, and it must not go on as if it had all of its input.
                _ = self.control(&sandbox, "cancel").await;
                forget
            }
            Err(_) if !sandbox.carrier.has_sessions() => forget,
            _ => return,
        };
        if let Ok(reply) = sandbox.send(&request, None).await {
            _ = reply.last_line().await;
        }
    }

    /// Adds to a failure what is known about the command.
    pub(super) fn explain(&self, failure: Failure) -> Error {
        let error = self.sandbox.explain(failure);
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
