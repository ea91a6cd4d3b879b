//! What happens to a lease unasked: its deadlines, its sandbox's death, its end and its forgetting.

use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::lease::{LeaseState, StopCause};
use bridge_wire::runner::{SILENCE_GRACE_MS, Stop};

use super::{Halt, Machine, Progress, Sandbox};
use crate::deadlines::Deadline;
use crate::effects::{Level, Outcome, Task};
use crate::policy::REMEMBER_MS;
use crate::record::{EndReason, Ledger};
use crate::stops;
use crate::tasks::Work;

/// How often a live lease is looked at. On Cloudflare this is also what keeps its container awake.
const CHECK_MS: u64 = 60_000;
const RETRY_MS: u64 = 2_000;
/// Keeps a tiny `sleepAfterMs` from spinning the alarm under a running command.
const LEAST_WAIT_MS: u64 = 100;

impl Machine {
    pub(super) fn tend(&mut self, is_alarm: bool) {
        if let Err(Halt::Refuse(error)) = self.tend_open(is_alarm)
            && self.state() == Some(LeaseState::Starting)
        {
            self.fail_start(error);
        }
        if !self.resting
            && let Err(Halt::Refuse(error)) = self.finish_end()
        {
            if self.end_trouble.replace(error.message.clone()).is_none() {
                self.warn("end_delayed", format!("its end will be tried again: {error}"));
            }
            self.tasks.forget(Work::Ending);
            self.resting = true;
        }
        let is_over = self.ledger.live_generation().is_none() && !self.ledger.slot_to_free;
        if is_over && self.now >= self.ledger.forget_at && self.ledger != Ledger::default() {
            (self.ledger, self.changed) = (Ledger::default(), true);
        }
    }

    fn tend_open(&mut self, is_alarm: bool) -> Progress<()> {
        let (now, start_limit_ms) = (self.now, self.policy.start_limit_ms);
        let generation = self.lease()?.generation.clone();
        if matches!(self.sandbox, Sandbox::Unknown) {
            let found = self.run(Work::Starting, Task::Find { generation })?;
            self.adopt(found)?;
            // The alarm may be what loaded this machine.
            return self.tend_open(true);
        }
        let is_wanted = self.waiters.iter().any(|waiter| waiter.awaits_start);
        let lease = self.lease()?;
        if is_wanted && lease.state == LeaseState::Starting {
            lease.touch(now);
        }
        if let Some(deadline) = lease.hard_deadline(start_limit_ms).filter(|it| it.at <= now) {
            self.end_at(deadline);
            return Ok(());
        }
        if let Sandbox::Planned { launch, before } = self.sandbox.clone() {
            self.launch(launch, before)?;
            self.lease()?;
        }
        if let Some(Outcome::Stopped { cause }) = self.tasks.run(Work::Watching, Task::Watch) {
            self.stopped(&cause);
        }
        match (self.lease()?.state, self.sandbox.clone()) {
            (LeaseState::Starting, Sandbox::Running { polls }) => self.await_runner(polls),
            _ => {
                self.drop_lapsed_holders()?;
                self.check_idleness(is_alarm)
            }
        }
    }

    /// A run that has stopped renewing loses its commands, as it would if it were alone.
    fn drop_lapsed_holders(&mut self) -> Progress<()> {
        let now = self.now;
        for holder in self.lease()?.holders.take_lapsed(now) {
            let lease = self.lease()?;
            lease.holders.lapsed.extend(lease.boot.knows_holders.then_some(holder));
            self.warn("hold_lapsed", format!("holder {holder} stopped renewing it"));
        }
        self.end_if_free();
        while let Some(&holder) = self.lease()?.holders.lapsed.first()
            && !self.resting
        {
            let stop = Stop { holder: Some(holder), spare_unowned: true };
            match self.stop_commands(Work::Clearing, stop) {
                Err(Halt::Wait) => break,
                Err(Halt::Refuse(_)) => self.resting = true,
                Ok(()) => {
                    self.lease()?.holders.lapsed.remove(0);
                    self.changed = true;
                }
            }
            self.tasks.forget(Work::Clearing);
        }
        Ok(())
    }

    /// Idleness takes the runner's word, so it counts once the runner has answered, or has been
    /// silent for too long.
    fn check_idleness(&mut self, is_alarm: bool) -> Progress<()> {
        if !is_alarm && !self.tasks.is_under_way(Work::Checking) {
            return Ok(());
        }
        let answered = match self.status(Work::Checking) {
            Err(Halt::Wait) => return Ok(()),
            status => status.is_ok(),
        };
        self.tasks.forget(Work::Checking);
        // Activity is kept in memory, so that a command costs no write. This saves it.
        self.changed = true;
        self.resting |= !answered;
        let (now, grace_ms) = (self.now, if answered { 0 } else { SILENCE_GRACE_MS });
        if self.lease()?.idle_at().is_some_and(|at| at.saturating_add(grace_ms) <= now) {
            let cause = (!answered).then(|| "its runner had stopped answering".into());
            self.end(EndReason::Idle, cause);
        }
        Ok(())
    }

    /// The sandbox of the open lease has gone. Past a deadline, its backstop will have ended it.
    pub(super) fn stopped(&mut self, cause: &StopCause) {
        let lease = self.ledger.lease.as_ref();
        let deadline = lease.and_then(|lease| lease.deadline(self.policy.start_limit_ms));
        match deadline.filter(|deadline| deadline.at <= self.now) {
            Some(deadline) => self.end_at(deadline),
            None if self.state() == Some(LeaseState::Starting) => {
                self.fail_start(stops::start_failure(cause))
            }
            None => self.end(EndReason::Lost, stops::describe(cause)),
        }
    }

    fn end_at(&mut self, Deadline { reason, cause, .. }: Deadline) {
        match (reason, cause) {
            (EndReason::Failed, Some(cause)) => {
                let message = format!("the sandbox could not be started: {cause}");
                self.fail_start(ErrorBody::new(ErrorCode::Unavailable, message));
            }
            _ => self.end(reason, cause.map(String::from)),
        }
    }

    /// Decides the end of the open lease. One that never started may be acquired again.
    pub(super) fn end(&mut self, reason: EndReason, cause: Option<String>) {
        let Ok(lease) = self.lease() else { return };
        (lease.state, lease.end_reason) = (LeaseState::Ending, Some(reason));
        lease.end_cause = cause.clone();
        // A late repeat of an acquire that joined it would otherwise start a sandbox for nobody.
        let mut over = lease.holders.latest_keys();
        over.extend((reason != EndReason::Failed).then(|| lease.generation.clone()));
        lease.holders.release(None);
        over.iter().for_each(|generation| self.ledger.bury(generation, self.now));
        self.tasks.forget_sandbox();
        (self.resting, self.end_trouble) = (false, None);
        let is_usual =
            matches!(reason, EndReason::Destroyed | EndReason::Idle | EndReason::Expired);
        let cause = cause.map(|cause| format!(": {cause}")).unwrap_or_default();
        let level = if is_usual { Level::Info } else { Level::Warn };
        self.note(level, "ending", format!("{}{cause}", reason.explanation()));
    }

    /// Destroys the sandbox of a lease that is ending, and then frees its slot.
    fn finish_end(&mut self) -> Progress<()> {
        if let Some(lease) = self.ledger.lease.as_ref().filter(|it| it.state == LeaseState::Ending)
        {
            self.run(Work::Ending, Task::Destroy { generation: lease.generation.clone() })?;
            self.ledger.lease.iter_mut().for_each(|lease| lease.state = LeaseState::Ended);
            (self.ledger.forget_at, self.ledger.slot_to_free) = (self.now + REMEMBER_MS, true);
            self.info("ended", "its sandbox is confirmed gone".into());
        }
        if self.ledger.slot_to_free && self.ledger.live_generation().is_none() {
            self.run(Work::Ending, Task::FreeSlot)?;
            (self.ledger.slot_to_free, self.changed) = (false, true);
            self.tasks.forget(Work::Ending);
        }
        Ok(())
    }

    pub(super) fn alarm_at(&self) -> Option<u64> {
        let retry_at = self.now + RETRY_MS;
        let is_unfinished = self.ledger.slot_to_free || self.state() == Some(LeaseState::Ending);
        let mut times =
            Vec::from_iter((is_unfinished || self.save_error.is_some()).then_some(retry_at));
        match self.ledger.lease.as_ref().filter(|lease| lease.is_open()) {
            Some(lease) => {
                let is_waiting = self.resting || self.tasks.is_under_way(Work::Checking);
                let ask_at = if is_waiting { retry_at } else { self.now + LEAST_WAIT_MS };
                times.push(self.now + CHECK_MS);
                times.extend(lease.hard_deadline(self.policy.start_limit_ms).map(|it| it.at));
                times.extend(lease.holders.holds().filter(|_| lease.state == LeaseState::Running));
                times.extend(lease.idle_at().map(|at| at.max(ask_at)));
                times.extend(lease.holders.lapsed.first().map(|_| retry_at));
            }
            None if !is_unfinished && self.ledger != Ledger::default() => {
                times.push(self.ledger.forget_at)
            }
            None => {}
        }
        // A time that has passed belongs to work that is under way.
        times.into_iter().min().map(|at| if at <= self.now { retry_at } else { at })
    }
}
