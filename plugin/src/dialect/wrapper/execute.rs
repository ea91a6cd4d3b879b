//! One command from start to end. Following its output, feeding its stdin and passing on controls
//! go on at once.

use std::cell::Cell;
use std::time::Duration;

use bridge_wire::command::{Control, Exit, Start};
use futures_lite::FutureExt;
use futures_lite::future::try_zip;

use super::carrier::TIDY_UP;
use super::execution::Execution;
use super::follow::FIRST_BUDGET;
use super::input::Batch;
use super::sandbox::Sandbox;
use crate::dialect::watch::Watch;
use crate::error::{Error, Kind, Result};
use crate::link::Attempt;
use crate::platform::{Console, Severity};
use crate::wit::Status;

/// The time from a command's deadline to its exit record: the grace before KILL, and two requests.
const WIND_DOWN: Duration = Duration::from_secs(5);

impl Sandbox<'_> {
    /// Runs a command, at most once.
    pub async fn execute(&self, mut start: Start, console: &dyn Console) -> Result<Status> {
        let first = Batch::gather(self.call, console).await?;
        let left = self.call.leaving(WIND_DOWN).time_left();
        start.timeout_ms = start.timeout_ms.min(left.as_millis() as u64).max(1);
        let execution = Execution {
            sandbox: self,
            console,
            started: Watch::default(),
            in_doubt: Cell::new(false),
            over: Watch::default(),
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
        result.map(Status::from)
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
        if let Ok(reply) = sandbox.send(&request).await {
            _ = reply.last_line().await;
        }
    }
}
