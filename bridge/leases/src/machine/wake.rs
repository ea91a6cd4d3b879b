//! From asleep to awake, for the requests that need a sandbox.

use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::lease::EndReason;

use super::{Awaited, Halt, Machine, Progress, Sandbox, Waiter};
use crate::effects::{Launch, Origin, Outcome, Task};
use crate::record::{Record, State};
use crate::request::{Action, Target};
use crate::sleep::Phase;
use crate::slots::Slot;
use crate::stops::SLEEPS_IN_PLACE;
use crate::tasks::Work;

/// How long a control gets to reach the runner before a sleep that is due.
const CONTROL_MS: u64 = 500;

impl Machine {
    /// The lease that a request names, once its runner takes commands. This wakes a sleeper.
    pub(super) fn awake(&mut self, waiter: &mut Waiter) -> Progress<&mut Record> {
        let now = self.now;
        let target = waiter.request.target.clone();
        self.check_budget(&target)?;
        if let Some(failure) = &waiter.failure {
            return Err(failure.clone().into());
        }
        match self.running(&target)?.sleep.phase.clone() {
            Phase::Awake => {
                // Until then a new machine would go back to the saved files, and undo what is done now.
                if self.wake_is_unrecorded {
                    self.recorded()?;
                }
                self.untouched = None;
                let lease = self.lease()?;
                lease.touch(now);
                lease.sleep.note_use();
                return Ok(lease);
            }
            Phase::Asleep { files } if !self.is_copying() => {
                self.check_roll_back(&waiter.request.action)?;
                let (lease, policy) = self.lease_and_policy()?;
                lease.touch(now);
                lease.start_from(&files, policy);
                if policy.files_outlast_sandbox {
                    // They never left their place, so there is nothing to prove.
                    lease.boot.expected_mark = None;
                }
                let launch =
                    self.launch_from(Some(Origin::Own { handle: files.handle.clone() }))?;
                self.sandbox = Sandbox::Waking { launch };
                self.enter(Phase::Waking { files, begun_at: now })?;
                waiter.awaits = Some(Awaited::Start);
            }
            Phase::Waking { .. } => waiter.awaits = Some(Awaited::Start),
            _ => {}
        }
        Err(Halt::Wait)
    }

    /// A run that was under way must not go on with older files as if nothing had happened.
    fn check_roll_back(&mut self, action: &Action) -> Progress<()> {
        let is_new_run = matches!(action, Action::Acquire(_) | Action::Resume(_));
        if is_new_run || self.lease()?.sleep.rolled_back_to.is_none() {
            return Ok(());
        }
        let message =
            format!("{} has lost its sandbox, and what it changed since its last sleep", self.id);
        let hint = "resume it to go on from the files of that sleep";
        Err(ErrorBody::new(ErrorCode::LeaseLost, message).with_hint(hint).into())
    }

    /// The same for a control. A run's last cancel may come after its release, and is no new use.
    pub(super) fn awake_briefly(&mut self, waiter: &mut Waiter) -> Progress<&mut Record> {
        let now = self.now;
        let was_due = self.lease().is_ok_and(|it| it.sleep.due_at.is_some());
        let lease = self.awake(waiter)?;
        let woke_for_nobody = waiter.awaits.is_some()
            && lease.sleeps_when_idle()
            && !lease.holders.has_other_than(None);
        lease.sleep.due_at = (was_due || woke_for_nobody).then_some(now + CONTROL_MS);
        Ok(lease)
    }

    /// The same for a request that only reads what the runner has, and so wakes nothing.
    pub(super) fn still_awake(&mut self, target: &Target) -> Progress<&mut Record> {
        match self.running(target)?.sleep.phase {
            Phase::Stopping { .. } | Phase::Waking { .. } => Err(Halt::Wait),
            Phase::Asleep { .. } => {
                self.check_budget(target)?;
                let message = self.why_commands_ended()?;
                Err(ErrorBody::new(ErrorCode::CommandExpired, message).into())
            }
            _ => self.lease(),
        }
    }

    fn why_commands_ended(&mut self) -> Progress<String> {
        let id = self.id.clone();
        let mut events = self.lease()?.events.iter();
        let event = events.rfind(|it| ["saved", "stopped", "rolled_back"].contains(&&*it.kind));
        Ok(match event.and_then(|it| it.message.strip_prefix(SLEEPS_IN_PLACE)) {
            Some(cause) => {
                format!("the sandbox of lease {id} stopped, with its files kept: {cause}")
            }
            None => {
                let why = event.map(|it| format!(" ({})", it.message)).unwrap_or_default();
                format!("lease {id} is asleep, and its commands ended with its sandbox{why}")
            }
        })
    }

    pub(super) fn start_from_sleep(&mut self, launch: Box<Launch>) -> Progress<()> {
        self.record_before(Work::Starting)?;
        self.take_running_slot()?;
        let outcome = self.run(Work::Starting, Task::Start(launch))?;
        self.adopt(outcome, self.now)
    }

    /// Only files that are known to be gone lose the lease. After anything else it sleeps on.
    pub(super) fn fail_wake(&mut self, error: ErrorBody) {
        let Some(files) = self.lease().ok().and_then(|it| it.sleep.files().cloned()) else {
            return;
        };
        if error.error == ErrorCode::LeaseLost {
            let cause = format!("its saved files could not be restored: {error}");
            self.end(EndReason::Lost, Some(format!("{cause:.300}")));
            // A run that was joining it would otherwise be given a new, empty sandbox in its place.
            self.tell_waiters(Awaited::Start, &self.ledger.lost(&self.id, None));
            let joiners = self.waiters.iter().filter(|it| it.awaits == Some(Awaited::Start));
            for acquire in joiners.filter_map(|waiter| waiter.request.acquire()) {
                self.ledger.bury(&acquire.generation, self.now);
            }
            return;
        }
        self.tell_waiters(Awaited::Start, &error);
        self.warn("wake_failed", format!("it sleeps on, since it could not be woken: {error}"));
        _ = self.stop_with(files);
    }

    pub(super) fn is_waking(&self) -> bool {
        let lease = self.ledger.lease.as_ref().filter(|lease| lease.state == State::Running);
        lease.is_some_and(|lease| matches!(lease.sleep.phase, Phase::Waking { .. }))
    }

    /// Whether it waits for a new runner, for its first start or for a wake.
    pub(super) fn is_booting(&self) -> bool {
        self.state() == Some(State::Starting) || self.is_waking()
    }

    pub(super) fn unsettled(&self) -> ErrorBody {
        let doing = if self.is_waking() { "waking" } else { "going to sleep" };
        ErrorBody::new(ErrorCode::Starting, format!("lease {} is still {doing}", self.id))
    }

    pub(super) fn take_running_slot(&mut self) -> Progress<()> {
        let most = self.lease()?.limits.max_leases;
        let taken = self.run(Work::Starting, Task::TakeSlot { slot: Slot::Running, most })?;
        if taken != Outcome::Full {
            return Ok(());
        }
        let message = format!("the bridge already holds {most} leases, its limit");
        let hint = "see them with `host-harness lease list` and destroy some, or raise MAX_LEASES";
        Err(ErrorBody::new(ErrorCode::LeaseLimit, message).with_hint(hint).into())
    }
}
