//! From awake to asleep: seal the runner, save the files, record that, and only then stop.

use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::lease::{EndReason, Lease};
use bridge_wire::runner::{Seal, Stops, Unseal};

use super::{Halt, Machine, Progress, Sandbox, Waiter};
use crate::effects::{Outcome, Task};
use crate::sleep::{Phase, SavedFiles};
use crate::slots::Slot;
use crate::tasks::Work;

/// A sandbox could fail its saves on purpose, to run on past its budget.
const MOST_FAILURES_OVER_BUDGET: u32 = 5;

impl Machine {
    /// `lease sleep`.
    pub(super) fn sleep_now(&mut self, waiter: &mut Waiter, force: bool) -> Progress<Lease> {
        let lease = self.running(&waiter.request.target)?;
        let phase = lease.sleep.phase.clone();
        if let Some(failure) = &waiter.failure {
            return Err(if phase == Phase::Reopening {
                Halt::Wait
            } else {
                failure.clone().into()
            });
        }
        match phase {
            Phase::Asleep { .. } => return self.metered().and_then(|()| self.view(None)),
            Phase::Waking { .. } => return Err(self.busy("a request is waking it").into()),
            Phase::Awake => {
                let stops = if force { Stops::Everything } else { Stops::Background };
                waiter.awaits_sleep = self.begin_sleep(stops, "that was asked for")?;
            }
            // An earlier try of the same request may have begun this.
            Phase::Saving { stops, .. } => waiter.awaits_sleep = stops != Stops::Nothing,
            Phase::Reopening | Phase::Stopping { .. } => {}
        }
        Err(Halt::Wait)
    }

    /// Says whether it could begin. `why` ends the sentence "It goes to sleep because".
    pub(super) fn begin_sleep(&mut self, stops: Stops, why: &str) -> Progress<bool> {
        let is_wanted = self.waiters.iter().any(|waiter| waiter.awaits_start);
        if is_wanted
            || self.wake_is_unrecorded
            || self.is_copying()
            || self.tasks.awaits_call("/stop")
        {
            return Ok(false);
        }
        self.lease()?.sleep.seals += 1;
        self.enter(Phase::Saving { stops, why: why.into() })?;
        Ok(true)
    }

    /// The sleeps that need not wait for the lease to be idle.
    pub(super) fn sleep_if_due(&mut self) -> Progress<()> {
        let now = self.now;
        let lease = self.lease()?;
        if !lease.sleep.is_awake() || now < lease.sleep.retry_at() {
            return Ok(());
        }
        if lease.saves_files() && lease.is_out_of_time(now) {
            let why = lease.budget_is_spent();
            self.begin_sleep(Stops::Everything, &why)?;
        } else if lease.sleep.due_at.is_some_and(|at| at <= now) && lease.holders.lapsed.is_empty()
        {
            self.begin_sleep(Stops::Nothing, "its last holder has left")?;
        }
        Ok(())
    }

    pub(super) fn enter(&mut self, phase: Phase) -> Progress<()> {
        self.lease()?.sleep.phase = phase;
        self.tasks.forget(Work::Sleeping);
        self.tasks.forget(Work::Checking);
        (self.changed, self.has_moved, self.resting) = (true, true, false);
        Ok(())
    }

    pub(super) fn save_files(&mut self, stops: Stops, why: String) -> Progress<()> {
        let error = match self.try_to_save(stops, &why) {
            Ok(files) => {
                self.info("saved", format!("its files are saved, to sleep because {why}"));
                return self.stop_with(files);
            }
            Err(Halt::Wait) => return Err(Halt::Wait),
            Err(Halt::Refuse(error)) => error,
        };
        let (now, is_busy) = (self.now, error.error == ErrorCode::LeaseBusy);
        let told = if is_busy && stops != Stops::Everything {
            let lease = self.lease()?;
            lease.sleep.put_off(now, now.saturating_sub(lease.last_heard_at));
            lease.believe_idle(0, now);
            self.busy("it is running a command")
                .with_hint("wait for that command, or stop it with `lease sleep --force`")
        } else {
            self.lease()?.sleep.count_failure(now);
            self.warn(
                "sleep_failed",
                format!("its files could not be saved, so it runs on: {error}"),
            );
            let code =
                if error.error.is_passing() { ErrorCode::InternalError } else { error.error };
            let message =
                format!("lease {} runs on, since it could not be saved: {error}", self.id);
            ErrorBody { error: code, message, ..error }
        };
        for waiter in self.waiters.iter_mut().filter(|waiter| waiter.awaits_sleep) {
            waiter.failure = Some(told.clone());
        }
        self.end_if_unsaved_over_budget()?;
        self.enter(Phase::Reopening)
    }

    fn end_if_unsaved_over_budget(&mut self) -> Progress<()> {
        let now = self.now;
        let lease = self.lease()?;
        let failures = lease.sleep.failures.map_or(0, |failures| failures.count);
        if lease.meter.is_spent(now) && failures >= MOST_FAILURES_OVER_BUDGET {
            self.end(EndReason::Budget, Some("its files could not be saved".into()));
        }
        Ok(())
    }

    fn try_to_save(&mut self, stops: Stops, why: &str) -> Progress<SavedFiles> {
        self.record_before(Work::Sleeping)?;
        let lease = self.lease()?;
        let (generation, number) = (lease.generation.clone(), lease.sleep.seals);
        let (most, mark) = (lease.limits.max_sleepers, format!("{generation}-{number}"));
        let notice = Some(format!("the sandbox is going to sleep, because {why}"));
        let seal =
            Seal { number, generation: generation.clone(), mark: mark.clone(), stops, notice };
        self.tell_runner(Work::Sleeping, "/seal", &seal)?;
        let saved = self.run(Work::Sleeping, Task::SaveFiles { generation })?;
        if self.run(Work::Sleeping, Task::TakeSlot { slot: Slot::Asleep, most })? == Outcome::Full {
            let message = format!("the bridge already has {most} sleepers, its limit");
            let hint =
                "see them with `host-harness lease list` and destroy some, or raise MAX_SLEEPERS";
            return Err(ErrorBody::new(ErrorCode::LeaseLimit, message).with_hint(hint).into());
        }
        self.saved_files(saved, Some(mark))
    }

    pub(super) fn saved_files(
        &self,
        outcome: Outcome,
        mark: Option<String>,
    ) -> Progress<SavedFiles> {
        let Outcome::Saved { handle, bytes } = outcome else {
            return Err(ErrorBody::new(ErrorCode::InternalError, "no files were saved").into());
        };
        let bridge_image = self.policy.image.clone();
        Ok(SavedFiles { handle, bytes, mark, bridge_image, saved_at: self.now })
    }

    /// Lets the runner take commands again. This waits for no record, so that a full disk can be
    /// cleared from inside: a new machine that finds a save under way reopens too.
    pub(super) fn reopen(&mut self) -> Progress<()> {
        let number = self.lease()?.sleep.seals;
        self.run(Work::Sleeping, Task::TakeSlot { slot: Slot::Running, most: u32::MAX })?;
        let (now, unsealed) =
            (self.now, self.tell_runner(Work::Sleeping, "/unseal", &Unseal { number }));
        if matches!(unsealed, Err(Halt::Refuse(_))) {
            let lease = self.lease()?;
            if lease.meter.is_spent(now) {
                lease.sleep.count_failure(now);
                self.end_if_unsaved_over_budget()?;
            }
        }
        unsealed?;
        let lease = self.lease()?;
        if !lease.saves_files() && lease.sleep.due_at.is_none() {
            lease.sleep.failures = None;
        }
        self.enter(Phase::Awake)
    }

    /// From here on the sandbox counts for nothing, whatever becomes of it.
    pub(super) fn stop_with(&mut self, files: SavedFiles) -> Progress<()> {
        self.sandbox = Sandbox::Absent;
        self.tasks.forget(Work::Starting);
        self.tasks.forget(Work::Polling);
        self.tasks.forget(Work::Watching);
        self.count_usage(self.now);
        self.lease()?.sleep.note_use();
        self.enter(Phase::Stopping { files })
    }

    pub(super) fn stop_sandbox(&mut self, files: SavedFiles) -> Progress<()> {
        self.record_before(Work::Sleeping)?;
        self.read_last_cpu_time(Work::Sleeping)?;
        let generation = self.lease()?.generation.clone();
        self.run(Work::Sleeping, Task::Stop { generation })?;
        self.run(Work::Sleeping, Task::TakeSlot { slot: Slot::Asleep, most: u32::MAX })?;
        self.stop_meter_after_stop();
        let lease = self.lease()?;
        lease.boot = lease.boot.after_stop();
        lease.holders.lapsed.clear();
        self.tasks.forget_sandbox();
        self.info("asleep", "it is asleep, and its sandbox is confirmed gone".into());
        self.enter(Phase::Asleep { files })
    }
}
