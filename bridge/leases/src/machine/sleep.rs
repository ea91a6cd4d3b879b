//! From awake to asleep: seal the runner, save the files, record that, and only then stop.

use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::lease::{EndReason, Lease};
use bridge_wire::runner::{SILENCE_GRACE_MS, Seal, Stops, Unseal};

use super::{Awaited, Halt, Machine, Progress, Sandbox, Waiter, finished};
use crate::effects::{Outcome, Task};
use crate::endpoint::Endpoint;
use crate::record::Boot;
use crate::sleep::{Phase, SavedFiles};
use crate::slots::Slot;
use crate::tasks::Work;
use crate::usage::DAY_MS;

/// Saved files of this size are worth a warning, since they may count toward an account's 50 GB.
const LARGE_BYTES: u64 = 10_000_000_000;
/// So are those that the platform may drop within this time.
const SOON_MS: u64 = 14 * DAY_MS;

impl Machine {
    /// `lease sleep`.
    pub(super) fn sleep_now(&mut self, waiter: &mut Waiter, force: bool) -> Progress<Lease> {
        let lease = self.running(&waiter.request.target)?;
        let phase = lease.sleep.phase.clone();
        if let Some(failure) = &waiter.failure {
            // A failure is told once the runner takes commands again.
            let is_reopening = phase == Phase::Reopening;
            return Err(if is_reopening { Halt::Wait } else { failure.clone().into() });
        }
        let asked = if force { Stops::Everything } else { Stops::Background };
        match phase {
            Phase::Asleep { .. } => return self.metered().and_then(|()| self.view(None)),
            // A forced request that has had its sleep must not take turns with the wake for ever.
            Phase::Waking { .. } if !force || waiter.awaits.is_some() => {
                return Err(self.busy("a request is waking it").into());
            }
            // An earlier try of the same request may have begun this.
            Phase::Saving { stops, .. } => {
                waiter.awaits = (stops >= asked).then_some(Awaited::Sleep)
            }
            Phase::Reopening if !(force && self.tasks.is_resting(Work::Sleeping)) => {}
            Phase::Awake | Phase::Reopening => {
                let has_begun = self.begin_sleep(asked, "that was asked for")?;
                waiter.awaits = has_begun.then_some(Awaited::Sleep);
            }
            Phase::Stopping { .. } | Phase::Waking { .. } => {}
        }
        Err(Halt::Wait)
    }

    /// Says whether it could begin. `why` ends the sentence "It goes to sleep because".
    pub(super) fn begin_sleep(&mut self, stops: Stops, why: &str) -> Progress<bool> {
        if self.is_start_awaited()
            || self.wake_is_unrecorded
            || self.is_copying()
            || stops != Stops::Everything && self.tasks.awaits_call(Endpoint::STOP)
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
        } else if lease.is_abandoned(now) {
            self.begin_sleep(Stops::Everything, &EndReason::Abandoned.to_string())?;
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
        self.changed = true;
        Ok(())
    }

    pub(super) fn save_files(&mut self, stops: Stops, why: String) -> Progress<()> {
        let error = match finished(self.try_to_save(stops, &why))? {
            Ok(files) => {
                self.info("saved", format!("its files are saved, to sleep because {why}"));
                self.warn_of_platform_limits(&files);
                self.lease()?.sleep.rolled_back_to = None;
                return self.stop_with(files);
            }
            Err(error) => error,
        };
        let now = self.now;
        let is_busy = error.error == ErrorCode::LeaseBusy;
        let told = if is_busy && stops != Stops::Everything {
            let lease = self.lease()?;
            lease.sleep.put_off(now, now.saturating_sub(lease.last_heard_at));
            lease.believe_idle(0, now);
            self.busy("it is running a command")
                .with_hint("wait for that command, or stop it with `lease sleep --force`")
        } else {
            self.lease()?.sleep.count_failure(now);
            let warning = format!("its files could not be saved, so it runs on: {error}");
            self.warn("sleep_failed", warning);
            let code =
                if error.error.is_passing() { ErrorCode::InternalError } else { error.error };
            let message =
                format!("lease {} runs on, since it could not be saved: {error}", self.id);
            ErrorBody { error: code, message, ..error }
        };
        self.tell_waiters(Awaited::Sleep, &told);
        self.enter(Phase::Reopening)
    }

    fn try_to_save(&mut self, stops: Stops, why: &str) -> Progress<SavedFiles> {
        self.record_before(Work::Sleeping)?;
        // Only a plain request can be refused at no risk to the files. That is done before the
        // seal, which ends every process.
        if stops == Stops::Background
            && let Some(full) = self.take_sleepers_slot()?
        {
            return Err(full.into());
        }
        let mark = self.seal(stops, why)?;
        self.flush_steps(Work::Sleeping, true)?;
        _ = finished(self.enforce_and_count(Work::Sleeping))?;
        let generation = self.lease()?.generation.clone();
        let saved = self.run(Work::Sleeping, Task::SaveFiles { generation })?;
        if let Some(ErrorBody { message, hint, .. }) = self.take_sleepers_slot()? {
            self.warn("too_many_sleepers", format!("{message}: {}", hint.unwrap_or_default()));
        }
        self.saved_files(saved, mark)
    }

    /// Gives the refusal if the bridge has no such slot left.
    fn take_sleepers_slot(&mut self) -> Progress<Option<ErrorBody>> {
        let most = self.lease()?.limits.max_sleepers;
        let taken = self.run(Work::Sleeping, Task::TakeSlot { slot: Slot::Asleep, most })?;
        let message = format!("the bridge already has {most} sleepers, its limit");
        let hint =
            "see them with `host-harness lease list` and destroy some, or raise MAX_SLEEPERS";
        let full = ErrorBody::new(ErrorCode::LeaseLimit, message).with_hint(hint);
        Ok((taken == Outcome::Full).then_some(full))
    }

    /// Gives the mark that the runner has left among the files. They are saved without one if the
    /// runner is too old to be sealed, or fails when the sleep can't be put off.
    fn seal(&mut self, stops: Stops, why: &str) -> Progress<Option<String>> {
        let lease = self.lease()?;
        let generation = lease.generation.clone();
        let number = lease.sleep.seals;
        let mark = format!("{generation}-{number}");
        let notice = Some(format!("the sandbox is going to sleep, because {why}"));
        let seal = Seal { number, generation, mark: mark.clone(), stops, notice };
        let sealed = match stops {
            // Without the seal, a command could still write after the save.
            Stops::Everything => self.insist_to_runner(Work::Sleeping, Endpoint::SEAL, &seal),
            _ => self.tell_runner(Work::Sleeping, Endpoint::SEAL, &seal),
        };
        match sealed {
            Err(Halt::Refuse(_)) if stops == Stops::Everything => Ok(None),
            Err(Halt::Refuse(error)) if error.error == ErrorCode::Unsupported => {
                let commands = self.status(Work::Sleeping)?.commands;
                let mut running = commands.iter().filter(|command| command.exit.is_none());
                match running.any(|command| stops == Stops::Nothing || !command.detached) {
                    true => Err(self.busy("it is running a command").into()),
                    false => Ok(None),
                }
            }
            sealed => sealed.map(|()| Some(mark)),
        }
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
        let saved_at = self.now;
        let files = SavedFiles { handle, bytes, mark, bridge_image, saved_at, root_saved_at: None };
        Ok(match self.ledger.lease.as_ref().and_then(|lease| lease.sleep.restored.as_ref()) {
            Some(parent) => files.resting_on(parent),
            None => files,
        })
    }

    fn warn_of_platform_limits(&mut self, files: &SavedFiles) {
        let Some(kept_until) = files.kept_until(&self.policy) else { return };
        let fix = "fetch its work, and go on in a new lease";
        let left_ms = kept_until.saturating_sub(self.now);
        if left_ms < SOON_MS {
            let days = left_ms / DAY_MS;
            let risk = format!("its files rest on a snapshot that may be dropped in {days} days");
            self.warn("files_old", format!("{risk}: {fix}"));
        }
        if let Some(bytes @ LARGE_BYTES..) = files.bytes {
            let gb = bytes / 1_000_000_000;
            let risk = format!("its snapshots take {gb} GB, which may count as image storage");
            self.warn("files_large", format!("{risk}: {fix}"));
        }
    }

    /// Lets the runner take commands again. This waits for no record, so that a full disk can be
    /// cleared from inside: a new machine that finds a save under way reopens too.
    pub(super) fn reopen(&mut self) -> Progress<()> {
        let now = self.now;
        let number = self.lease()?.sleep.seals;
        self.run(Work::Sleeping, Task::TakeSlot { slot: Slot::Running, most: u32::MAX })?;
        match self.tell_runner(Work::Sleeping, Endpoint::UNSEAL, &Unseal { number }) {
            Err(Halt::Refuse(error)) if error.error == ErrorCode::Unsupported => {}
            Err(Halt::Refuse(error)) => {
                let lease = self.lease()?;
                if lease.sleep.failures.is_none() {
                    lease.sleep.count_failure(now);
                }
                let silent_since = lease.sleep.failures.map_or(now, |it| it.first_at);
                let is_overdue =
                    lease.is_out_of_time(now) || now >= silent_since + SILENCE_GRACE_MS;
                if is_overdue
                    && now >= lease.sleep.retry_at()
                    && self.begin_sleep(Stops::Everything, "its runner has stopped answering")?
                {
                    return Ok(());
                }
                return Err(error.into());
            }
            unsealed => unsealed?,
        }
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
        // The next sandbox is likely to be isolated as this one was.
        lease.boot = Boot { isolation: lease.boot.isolation, ..Boot::default() };
        lease.holders.lapsed.clear();
        self.tasks.forget_sandbox();
        self.info("asleep", "it is asleep, and its sandbox is confirmed gone".into());
        self.enter(Phase::Asleep { files })
    }
}
