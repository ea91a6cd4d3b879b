//! A lease's end: its sandbox's death, the decision, the proof, and its forgetting.

use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::lease::{EndReason, StopCause};

use super::{Halt, Machine, Progress};
use crate::deadlines::Deadline;
use crate::effects::{Level, Outcome, Task};
use crate::ledger::Ledger;
use crate::policy::REMEMBER_MS;
use crate::record::State;
use crate::sleep::SavedFiles;
use crate::stops;
use crate::tasks::Work;

impl Machine {
    pub(super) fn tend_end(&mut self) {
        if !self.tasks.is_resting(Work::Ending)
            && let Err(Halt::Refuse(error)) = self.finish_end()
        {
            if self.end_trouble.replace(error.message.clone()).is_none() {
                self.warn("end_delayed", format!("its end will be tried again: {error}"));
            }
            self.tasks.rest(Work::Ending);
            self.count_usage(self.now);
        }
        let is_over = !self.ledger.is_live()
            && !self.ledger.has_logs()
            && !self.ledger.slot_to_free
            && self.ledger.unmetered.is_empty();
        if is_over && self.now >= self.ledger.forget_at && self.ledger != Ledger::default() {
            self.ledger = Ledger::default();
            self.changed = true;
        }
    }

    /// The sandbox of the open lease has gone. Past a deadline, its backstop will have ended it.
    pub(super) fn stopped(&mut self, cause: &StopCause, at: u64, kept: Option<String>) {
        self.stop_meter(at);
        let now = self.now;
        let is_booting = self.is_booting();
        let Ok((lease, policy)) = self.lease_and_policy() else { return };
        let was_restoring = lease.boot.expected_mark.is_some() || lease.sleep.files().is_some();
        let deadline = lease.deadline(policy.start_limit_ms).filter(|deadline| deadline.at <= now);
        let sleeps = match cause {
            _ if is_booting => false,
            StopCause::Idle => lease.sleeps_when_idle(),
            StopCause::DiskFull { .. } if kept.is_some() => true,
            _ => lease.saves_files(),
        };
        let has_slept = lease.sleep.seals > 0;
        let earlier = lease.sleep.restored.clone().filter(|_| has_slept);
        let how = stops::describe(cause).unwrap_or("its sandbox has stopped".into());
        match (kept, earlier, deadline) {
            (Some(handle), ..) if sleeps => self.sleep_in_place(handle, &how),
            (_, Some(files), _) if sleeps => self.roll_back(files, &how),
            (.., Some(deadline)) => self.end_at(deadline),
            _ if is_booting => self.fail_start(stops::start_failure(cause, was_restoring)),
            _ => self.end(EndReason::Lost, stops::describe(cause)),
        }
    }

    /// The handle of files that need no save to outlast their sandbox, if this bridge's are such.
    pub(super) fn files_in_place(&self) -> Option<String> {
        self.policy.files_outlast_sandbox.then(|| "in place".into())
    }

    fn sleep_in_place(&mut self, handle: String, how: &str) {
        if let Ok(files) = self.saved_files(Outcome::Saved { handle, bytes: None }, None) {
            self.warn("stopped", format!("{}{how}", stops::SLEEPS_IN_PLACE));
            _ = self.stop_with(files);
        }
    }

    /// What its sandbox has changed is lost, but not what it had when it last woke.
    fn roll_back(&mut self, files: SavedFiles, how: &str) {
        let saved_at = self.now;
        let Ok(lease) = self.lease() else { return };
        lease.sleep.rolled_back_to.get_or_insert(files.saved_at);
        let root_saved_at = files.root_saved_at.or(Some(files.saved_at));
        self.warn("rolled_back", format!("it is back at the files of its last sleep: {how}"));
        self.close_history(true);
        _ = self.stop_with(SavedFiles { saved_at, root_saved_at, ..files });
    }

    pub(super) fn end_at(&mut self, Deadline { reason, cause, .. }: Deadline) {
        let saves_files = self.lease().is_ok_and(|lease| lease.saves_files());
        match (reason, cause) {
            (EndReason::Failed, Some(cause)) => {
                let message = format!("the sandbox could not be started: {cause}");
                self.fail_start(ErrorBody::new(ErrorCode::Unavailable, message));
            }
            // Its saves have failed for too long, so it is stopped without one.
            (EndReason::Idle | EndReason::Budget, Some(cause)) if saves_files => {
                let earlier = self.lease().ok().and_then(|lease| lease.sleep.restored.clone());
                match (self.files_in_place(), earlier) {
                    (Some(handle), _) => self.sleep_in_place(handle, &reason.to_string()),
                    (None, Some(files)) => self.roll_back(files, cause),
                    (None, None) => self.end(reason, Some(cause.into())),
                }
            }
            (EndReason::Budget, _) => {
                let cause = self.lease().ok().map(|lease| lease.budget());
                self.end(reason, cause);
            }
            _ => self.end(reason, cause.map(String::from)),
        }
    }

    /// Decides the end of the open lease. One that never started may be acquired again.
    pub(super) fn end(&mut self, reason: EndReason, cause: Option<String>) {
        let Ok(lease) = self.lease() else { return };
        lease.state = State::Ending;
        lease.end_reason = Some(reason);
        lease.end_cause = cause.clone();
        // A late repeat of an acquire that joined it would otherwise start a sandbox for nobody.
        let mut over = lease.holders.latest_keys();
        over.extend((reason != EndReason::Failed).then(|| lease.generation.clone()));
        lease.holders.release(None);
        over.iter().for_each(|generation| self.ledger.bury(generation, self.now));
        self.tasks.forget_sandbox();
        self.count_usage(self.now);
        self.end_trouble = None;
        self.copies = Vec::new();
        self.untouched = None;
        let is_usual =
            matches!(reason, EndReason::Destroyed | EndReason::Idle | EndReason::Expired);
        let cause = cause.map(|cause| format!(": {cause}")).unwrap_or_default();
        let level = if is_usual { Level::Info } else { Level::Warn };
        self.note(level, "ending", format!("{reason}{cause}"));
        self.close_history(reason != EndReason::Destroyed);
    }

    /// Destroys the sandbox of a lease that is ending, and then frees its slot.
    fn finish_end(&mut self) -> Progress<()> {
        if let Some(lease) = self.ledger.lease.as_ref().filter(|it| it.state == State::Ending) {
            let generation = lease.generation.clone();
            // A hard end waits for nothing, and a sandbox that is lost has nothing to say.
            if !matches!(lease.end_reason, Some(EndReason::Expired | EndReason::Lost)) {
                self.read_last_cpu_time(Work::Ending)?;
            }
            self.run(Work::Ending, Task::Destroy { generation })?;
            self.stop_meter_after_stop();
            self.ledger.lease.iter_mut().for_each(|lease| lease.state = State::Ended);
            self.ledger.forget_at = self.now + REMEMBER_MS;
            self.ledger.slot_to_free = true;
            self.info("ended", "its sandbox is confirmed gone".into());
        }
        if self.ledger.slot_to_free && self.ledger.live_generation().is_none() {
            // A report of usage asks only the leases that have a slot.
            self.metered()?;
            self.run(Work::Ending, Task::FreeSlot)?;
            self.ledger.slot_to_free = false;
            self.changed = true;
            self.tasks.forget(Work::Ending);
        }
        Ok(())
    }
}
