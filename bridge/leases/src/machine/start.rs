//! From a recorded lease to a runner that answers and a workspace that exists.

use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::lease::LeaseState;

use super::{Halt, Machine, Progress, Sandbox};
use crate::effects::{Launch, Outcome, Task};
use crate::record::{EndReason, Record};
use crate::tasks::Work;

/// The pause between tries at reaching a new runner grows by this, up to the longest.
const POLL_STEP_MS: u64 = 10;
const LONGEST_POLL_MS: u64 = 250;

impl Machine {
    pub(super) fn launch(
        &mut self,
        launch: Box<Launch>,
        before: Option<Box<Record>>,
    ) -> Progress<()> {
        if !self.tasks.is_under_way(Work::Starting) {
            if let Some(error) = &self.save_error {
                let message = format!("the lease could not be recorded: {error}");
                return Err(ErrorBody { message, ..error.clone() }.into());
            }
            if self.changed || self.tasks.is_under_way(Work::Saving) {
                return Err(Halt::Wait);
            }
        }
        let max_leases = self.lease()?.limits.max_leases;
        if self.run(Work::Starting, Task::TakeSlot { max_leases })? == Outcome::Full {
            let message = format!("the bridge already holds {max_leases} leases, its limit");
            self.tell_starters(&ErrorBody::new(ErrorCode::LeaseLimit, message.clone()).with_hint(
                "see them with `host-harness lease list` and destroy some, or raise MAX_LEASES",
            ));
            self.warn("refused", message);
            self.ledger.lease = before.map(|lease| *lease);
            if self.ledger.lease.is_none() && self.ledger.ended.is_empty() {
                self.ledger = Default::default();
            }
            self.tasks.forget_sandbox();
            return Err(Halt::Wait);
        }
        // The slot is this lease's now, so an earlier one's end has nothing more to free.
        self.ledger.slot_to_free = false;
        let outcome = self.run(Work::Starting, Task::Start(launch))?;
        self.adopt(outcome)
    }

    /// Takes up the sandbox that has just been started or found.
    pub(super) fn adopt(&mut self, outcome: Outcome) -> Progress<()> {
        self.tasks.forget(Work::Starting);
        self.sandbox = Sandbox::Running { polls: 0 };
        let lease = self.lease()?;
        match outcome {
            Outcome::Stopped { cause } => self.stopped(&cause),
            Outcome::Running { isolation, active_at, abandoned_at } => {
                lease.boot.isolation = isolation;
                lease.touch(active_at.unwrap_or(0));
                if let Some(until) =
                    abandoned_at.filter(|at| Some(*at) > lease.holders.holds().max())
                {
                    lease.holders.renew(None, until);
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Asks a new runner until it answers. A slow start uses up neither the hold nor the idle time.
    pub(super) fn await_runner(&mut self, polls: u32) -> Progress<()> {
        let cwd = self.lease()?.terms.remote_cwd.clone();
        let ready = self.status(Work::Polling);
        let ready =
            ready.and_then(|status| Ok((status, self.make_directory(Work::Polling, &cwd)?)));
        let (status, remote_cwd) = match ready {
            Err(Halt::Refuse(error)) if error.error.is_passing() => {
                let ms = (u64::from(polls + 1) * POLL_STEP_MS).min(LONGEST_POLL_MS);
                self.run(Work::Polling, Task::Pause { ms })?;
                self.tasks.forget(Work::Polling);
                self.sandbox = Sandbox::Running { polls: polls + 1 };
                return self.await_runner(polls + 1);
            }
            ready => ready?,
        };
        self.tasks.forget(Work::Polling);
        let now = self.now;
        let lease = self.lease()?;
        (lease.state, lease.terms.remote_cwd) = (LeaseState::Running, remote_cwd);
        (lease.boot.id, lease.boot.knows_holders) = (Some(status.boot_id), status.knows_holders);
        lease.touch(now);
        lease.holders.renew(None, lease.hold_from(now));
        let took = now.saturating_sub(lease.created_at);
        self.info("started", format!("its sandbox started in {took} ms"));
        Ok(())
    }

    pub(super) fn fail_start(&mut self, error: ErrorBody) {
        self.tell_starters(&error);
        self.end(EndReason::Failed, Some(format!("{:.300}", error.message)));
    }

    fn tell_starters(&mut self, error: &ErrorBody) {
        for waiter in self.waiters.iter_mut().filter(|waiter| waiter.awaits_start) {
            waiter.failure = Some(error.clone());
        }
    }

    /// The outcome of a task, unless it is yet to come or is a failure.
    pub(super) fn run(&mut self, work: Work, task: Task) -> Progress<Outcome> {
        match self.tasks.run(work, task).ok_or(Halt::Wait)? {
            Outcome::Failed { error } => Err(error.into()),
            outcome => Ok(outcome),
        }
    }
}
