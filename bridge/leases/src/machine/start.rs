//! From a recorded lease to a runner that answers and a workspace that exists.

use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::lease::EndReason;
use bridge_wire::spec::Network;

use super::{Awaited, Gateway, Halt, Machine, Plan, Progress, Sandbox};
use crate::effects::{Launch, Origin, Outcome, Task};
use crate::record::{Record, State};
use crate::sleep::Phase;
use crate::tasks::Work;

/// The pause between tries at reaching a new runner grows by this, up to the longest.
const POLL_STEP_MS: u64 = 10;
const LONGEST_POLL_MS: u64 = 250;

impl Machine {
    pub(super) fn launch_from(&mut self, origin: Option<Origin>) -> Progress<Box<Launch>> {
        let env = self.vault.env.clone();
        let (lease, policy) = self.lease_and_policy()?;
        let mut spec = lease.spec(policy);
        spec.env = env;
        spec.snapshot = None;
        spec.preinstall = None;
        spec.setup_script = None;
        if spec.egress.is_some() && !policy.has_gateways {
            spec.network = Some(Network::None);
        }
        Ok(Box::new(Launch { generation: lease.generation.clone(), spec, origin }))
    }

    pub(super) fn launch(&mut self, plan: Plan, before: Option<Box<Record>>) -> Progress<()> {
        self.record_before(Work::Starting)?;
        match self.check_daily_cap().and_then(|()| self.take_running_slot()) {
            Err(Halt::Refuse(error))
                if matches!(error.error, ErrorCode::LeaseLimit | ErrorCode::OverBudget) =>
            {
                self.withdraw(&error, before);
                return Err(Halt::Wait);
            }
            admitted => admitted?,
        }
        // The slot is this lease's now, so an earlier one's end has nothing more to free.
        self.ledger.slot_to_free = false;
        let launch = match plan {
            Plan::Launch(launch) => launch,
            Plan::Fork(source) => {
                let launch = self.inherit_from(&source)?;
                self.sandbox = Sandbox::Planned { plan: Plan::Launch(launch.clone()), before };
                launch
            }
        };
        let outcome = self.run(Work::Starting, Task::Start(launch))?;
        self.adopt(outcome, self.now)
    }

    /// Takes back the record of a lease that the bridge has no room for.
    fn withdraw(&mut self, error: &ErrorBody, before: Option<Box<Record>>) {
        self.tell_waiters(Awaited::Start, error);
        self.warn("refused", error.message.clone());
        self.ledger.lease = before.map(|lease| *lease);
        if self.ledger.lease.is_none() && self.ledger.ended.is_empty() {
            self.ledger = Default::default();
        }
        self.tasks.forget_sandbox();
    }

    /// Takes up the sandbox that has just been found, or was started at this time.
    pub(super) fn adopt(&mut self, outcome: Outcome, started_at: u64) -> Progress<()> {
        self.tasks.forget(Work::Starting);
        self.sandbox = Sandbox::Running { polls: 0 };
        let has_gateway = matches!(outcome, Outcome::Running { has_gateway: Some(true), .. });
        self.gateway = has_gateway.then(Gateway::default);
        let lease = self.lease()?;
        match outcome {
            Outcome::Stopped { cause, at, kept } => {
                let at = at.or(lease.meter.counted_until()).unwrap_or(0);
                self.stopped(&cause, at, kept);
            }
            Outcome::Running { isolation, active_at, abandoned_at, .. } => {
                lease.boot.isolation = isolation;
                lease.touch(active_at.unwrap_or(0));
                if let Some(until) =
                    abandoned_at.filter(|at| Some(*at) > lease.holders.holds().max())
                {
                    lease.holders.renew(None, until);
                }
                if lease.meter.counted_until().is_none() {
                    lease.meter.boot(started_at);
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Asks a new runner until it answers. A slow start uses up neither the hold nor the idle time.
    pub(super) fn await_runner(&mut self, polls: u32) -> Progress<()> {
        let (boot_id, remote_cwd) = match self.greet_runner() {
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
        self.note_older_image();
        let now = self.now;
        let lease = self.lease()?;
        lease.state = State::Running;
        lease.terms.remote_cwd = remote_cwd;
        lease.boot.id = Some(boot_id);
        lease.boot.expected_mark = None;
        lease.touch(now);
        if let Phase::Waking { begun_at, .. } = lease.sleep.phase {
            self.info("woke", format!("it woke in {} ms", now.saturating_sub(begun_at)));
            self.wake_is_unrecorded = true;
            return self.enter(Phase::Awake);
        }
        lease.holders.renew(None, lease.hold_from(now));
        let took = now.saturating_sub(lease.created_at);
        self.wake_is_unrecorded = lease.saves_files();
        self.info("started", format!("its sandbox started in {took} ms"));
        Ok(())
    }

    fn note_older_image(&mut self) {
        let restored = self.ledger.lease.as_ref().and_then(|lease| lease.sleep.restored.as_ref());
        if restored.is_some_and(|files| self.policy.has_other_image_than(&files.bridge_image)) {
            let message =
                "it runs in the image of its saved files, which is older than the bridge's";
            self.warn("older_image", message.into());
        }
    }

    /// Gives its boot id and its workspace.
    fn greet_runner(&mut self) -> Progress<(String, String)> {
        let status = self.status(Work::Polling)?;
        // A sandbox that ran with no isolation may wake with it, and then sees other paths.
        let terms = &self.lease()?.terms;
        let cwd = terms.asked_cwd.as_ref().unwrap_or(&terms.remote_cwd).clone();
        self.prepare_runner(Work::Polling)?;
        Ok((status.boot_id, self.make_directory(Work::Polling, &cwd)?))
    }

    pub(super) fn fail_start(&mut self, mut error: ErrorBody) {
        if self.is_waking() {
            return self.fail_wake(error);
        }
        let spec = self.lease().map(|lease| lease.blueprint.spec.clone()).unwrap_or_default();
        if error.error == ErrorCode::LeaseLost
            && (spec.snapshot.is_some() || spec.preinstall.is_some() || spec.setup_script.is_some())
        {
            let message = format!("the snapshot could not be restored: {error}");
            error = ErrorBody::new(ErrorCode::StaleSnapshot, message).with_hint(
                "find it with `host-harness snapshot list`, delete it, and make it again",
            );
        }
        error.try_another_id = error.error == ErrorCode::Unavailable;
        self.tell_waiters(Awaited::Start, &error);
        self.end(EndReason::Failed, Some(format!("{:.300}", error.message)));
    }

    pub(super) fn still_starting(&self) -> ErrorBody {
        let message = format!("the sandbox of lease {} is still starting", self.id);
        ErrorBody::new(ErrorCode::Starting, message)
    }
}
