//! What happens to a lease unasked: its deadlines, its holders' silence and its idleness.

use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::lease::EndReason;
use bridge_wire::runner::{LINGER_MS, RunnerStatus, SILENCE_GRACE_MS, Stop, Stops};

use super::{Halt, Machine, Progress, Sandbox};
use crate::effects::{Outcome, Task};
use crate::record::{Record, State};
use crate::sleep::Phase;
use crate::tasks::Work;

/// How long commands may go on in a sandbox that the platform is about to stop. The rest is for the save.
const LAST_COMMANDS_MS: u64 = LINGER_MS - 5 * 60_000;

impl Machine {
    pub(super) fn tend(&mut self, is_alarm: bool) {
        if let Err(Halt::Refuse(error)) = self.tend_open(is_alarm) {
            if self.is_booting() {
                self.fail_start(error);
            } else if self.lease().is_ok_and(|lease| !lease.sleep.is_awake()) {
                self.log_warning("sleep_delayed", format!("this will be tried again: {error}"));
                self.tasks.rest(Work::Sleeping);
            }
        }
        self.tend_snapshot();
        self.tend_pointer();
        self.tend_history(is_alarm);
        self.tend_book();
        self.tend_end();
    }

    fn tend_open(&mut self, is_alarm: bool) -> Progress<()> {
        let now = self.now;
        let start_limit_ms = self.policy.start_limit_ms;
        self.lease()?;
        if matches!(self.sandbox, Sandbox::Unknown) {
            self.try_to_take_over()?;
            // The alarm may be what loaded this machine.
            return self.tend_open(true);
        }
        let is_wanted = self.is_start_awaited();
        let lease = self.lease()?;
        if is_wanted && lease.state == State::Starting {
            lease.touch(now);
        }
        if self.end_if_overdue()? {
            return Ok(());
        }
        if self.lease()?.wake_fails_at(start_limit_ms).is_some_and(|at| at <= now) {
            let message = "the sandbox could not be woken: its runner did not answer in time";
            return Err(ErrorBody::new(ErrorCode::Unavailable, message).into());
        }
        self.expire_previews()?;
        self.warn_of_budget()?;
        match self.sandbox.clone() {
            Sandbox::Planned { plan, before } => self.launch(plan, before)?,
            Sandbox::Waking { launch } => self.start_from_sleep(launch)?,
            _ => {}
        }
        self.lease()?;
        if matches!(self.sandbox, Sandbox::Running { .. })
            && let Some(Outcome::Stopped { cause, at, kept }) =
                self.tasks.run(Work::Watching, Task::Watch)
        {
            self.stopped(&cause, at.unwrap_or(now), kept);
        }
        let is_starting = self.lease().is_ok() && self.is_booting();
        if let (true, Sandbox::Running { polls }) = (is_starting, &self.sandbox) {
            return self.await_runner(*polls);
        }
        self.drop_lapsed_holders()?;
        self.halt_spent_agent()?;
        self.tend_gateway(is_alarm);
        self.tend_copy();
        self.sleep_if_due()?;
        let is_resting = self.tasks.is_resting(Work::Sleeping);
        match self.lease()?.sleep.phase.clone() {
            Phase::Awake => self.check_idleness(is_alarm),
            Phase::Saving { stops, why } => self.save_files(stops, why),
            Phase::Reopening if !is_resting => self.reopen(),
            Phase::Stopping { files } if !is_resting => self.stop_sandbox(files),
            _ => Ok(()),
        }
    }

    /// While the sandbox can't be looked for, the deadlines that need no word from it still hold.
    fn try_to_take_over(&mut self) -> Progress<()> {
        if !self.tasks.is_resting(Work::Starting) {
            let error = match self.take_over() {
                Err(Halt::Refuse(error)) if self.lease().is_ok() => error,
                taken => return taken,
            };
            let message = format!("its sandbox will be looked for again: {error}");
            self.log_warning("find_delayed", message);
            self.tasks.rest(Work::Starting);
        }
        self.end_if_overdue()?;
        Err(Halt::Wait)
    }

    /// Says whether a deadline had passed that the runner has no say in.
    fn end_if_overdue(&mut self) -> Progress<bool> {
        let start_limit_ms = self.policy.start_limit_ms;
        let deadline = self.lease()?.hard_deadline(start_limit_ms).filter(|it| it.at <= self.now);
        Ok(deadline.map(|deadline| self.end_at(deadline)).is_some())
    }

    /// Takes up what an earlier machine left. A save or a wake that it had begun is undone.
    fn take_over(&mut self) -> Progress<()> {
        let now = self.now;
        let lease = self.lease()?;
        let generation = lease.generation.clone();
        let created_at = lease.created_at;
        match lease.sleep.phase.clone() {
            Phase::Asleep { .. } | Phase::Stopping { .. } => self.sandbox = Sandbox::Absent,
            Phase::Waking { files, .. } => {
                self.sandbox = Sandbox::Absent;
                self.enter(Phase::Stopping { files })?;
            }
            Phase::Saving { .. } => {
                lease.sleep.count_failure(now);
                self.enter(Phase::Reopening)?;
            }
            Phase::Awake | Phase::Reopening => {
                let found = self.run(Work::Starting, Task::Find { generation })?;
                self.adopt(found, created_at)?;
            }
        }
        Ok(())
    }

    /// A run that has stopped renewing loses its commands, as it would if it were alone.
    fn drop_lapsed_holders(&mut self) -> Progress<()> {
        let now = self.now;
        // They stay until its files are saved, so that one which comes back finds its hold.
        if self.lease()?.is_abandoned(now) {
            return Ok(());
        }
        for holder in self.lease()?.holders.take_lapsed(now) {
            let lease = self.lease()?;
            let has_commands = lease.sleep.files().is_none();
            lease.holders.lapsed.extend(has_commands.then_some(holder));
            // Another run's destroy does not speak for the work of this one, so it sleeps instead.
            let is_unwanted = lease.sleeps_at_release() || lease.destroy_when_free;
            lease.destroy_when_free &= !lease.saves_files() || lease.unfetched_by.is_some();
            if has_commands && is_unwanted && !lease.holders.has_other_than(None) {
                lease.sleep.due_at = Some(now);
            }
            self.warn("hold_lapsed", format!("holder {holder} stopped renewing it"));
        }
        self.end_if_free();
        while let Some(&holder) = self.lease()?.holders.lapsed.first()
            && self.lease()?.sleep.files().is_none()
            && !self.tasks.is_resting(Work::Clearing)
        {
            let stop = Stop { holder: Some(holder), spare_unowned: true };
            match self.stop_commands(Work::Clearing, stop) {
                Err(Halt::Wait) => break,
                Err(Halt::Refuse(_)) => self.tasks.rest(Work::Clearing),
                Ok(()) => {
                    self.lease()?.holders.lapsed.remove(0);
                    self.changed = true;
                    self.tasks.forget(Work::Clearing);
                }
            }
        }
        Ok(())
    }

    /// Idleness takes the runner's word, so it counts once the runner has answered, or has been
    /// silent for too long.
    fn check_idleness(&mut self, is_alarm: bool) -> Progress<()> {
        if !is_alarm && !self.tasks.is_under_way(Work::Checking) {
            return Ok(());
        }
        let status = match self.status(Work::Checking) {
            Err(Halt::Wait) => return Ok(()),
            status => status.ok(),
        };
        // An earlier release may have started it, and not have told it that its files matter.
        if status.is_some()
            && self.lease()?.boot.prepared.is_none()
            && let Err(Halt::Wait) = self.prepare_runner(Work::Checking)
        {
            return Ok(());
        }
        let now = self.now;
        let lease = self.lease()?;
        // A process that a command left may have written since the last step.
        let may_end = !lease.sleeps_when_idle() && lease.idle_at().is_some_and(|at| at <= now);
        if status.is_some() && may_end {
            self.flush_steps(Work::Checking, true)?;
        }
        match status {
            Some(_) => self.tasks.forget(Work::Checking),
            None => self.tasks.rest(Work::Checking),
        }
        // Activity is kept in memory, so that a command costs no write. This saves it.
        self.changed = true;
        self.count_usage(now);
        let grace_ms = if status.is_some() { 0 } else { SILENCE_GRACE_MS };
        let lease = self.lease()?;
        let is_idle = lease.idle_at().is_some_and(|at| at.saturating_add(grace_ms) <= now);
        let is_plainly_idle =
            status.as_ref().is_some_and(is_at_rest) && lease.sleep.failures.is_none();
        if is_idle && (!lease.saves_files() || is_plainly_idle && !lease.sleeps_when_idle()) {
            let cause = status.is_none().then(|| "its runner had stopped answering".into());
            self.end(EndReason::Idle, cause);
        } else if lease.saves_files()
            && let Some((stops, why)) = reason_to_sleep(lease, status, is_idle, now)
        {
            self.begin_sleep(stops, why)?;
        }
        Ok(())
    }
}

fn is_at_rest(status: &RunnerStatus) -> bool {
    status.idle_ms > 0 && !status.commands.iter().any(|command| command.is_at_work())
}

/// For a lease that sleeps rather than ends: which commands to stop, and why.
fn reason_to_sleep(
    lease: &Record,
    status: Option<RunnerStatus>,
    is_idle: bool,
    now: u64,
) -> Option<(Stops, &'static str)> {
    let stopping = "Cloudflare is about to stop its container";
    let is_silent = status.is_none();
    let status = status.unwrap_or_default();
    match status.stopping_ms {
        _ if now < lease.sleep.retry_at() => None,
        Some(LAST_COMMANDS_MS..) => Some((Stops::Everything, stopping)),
        Some(_) if !status.commands.iter().any(|it| it.is_at_work()) => {
            Some((Stops::Nothing, stopping))
        }
        _ if is_idle && is_silent => Some((Stops::Everything, "its runner has stopped answering")),
        _ if is_idle && lease.is_distrusted(now) => {
            Some((Stops::Everything, "nobody has used it for a day"))
        }
        _ => is_idle.then_some((Stops::Nothing, "it is idle")),
    }
}
