//! When a machine's alarm must next ring.

use super::{Machine, Sandbox};
use crate::ledger::Ledger;
use crate::record::{Record, State};
use crate::snapshot::Stage;
use crate::tasks::Work;
use crate::usage::DAY_MS;

/// How often a live lease is looked at. On Cloudflare this is also what keeps its container awake.
const CHECK_MS: u64 = 60_000;
const RETRY_MS: u64 = 2_000;
/// Keeps a tiny `sleepAfterMs` from spinning the alarm under a running command.
const LEAST_WAIT_MS: u64 = 100;

/// The reasons to look at an open lease. Each one's time follows from the record, so none is ever set.
#[derive(Clone, Copy)]
enum Timer {
    Check,
    Deadline,
    Hold,
    Idle,
    /// The commands of a holder that has stopped renewing are yet to be stopped.
    Lapse,
    Preview,
    BudgetWarning,
    BudgetStop,
    OutOfTime,
    Sleep,
    SaveRetry,
    /// The last step of the history, before a hard end.
    LastStep,
}

const TIMERS: [Timer; 12] = [
    Timer::Check,
    Timer::Deadline,
    Timer::Hold,
    Timer::Idle,
    Timer::Lapse,
    Timer::Preview,
    Timer::BudgetWarning,
    Timer::BudgetStop,
    Timer::OutOfTime,
    Timer::Sleep,
    Timer::SaveRetry,
    Timer::LastStep,
];

impl Machine {
    pub(super) fn alarm_at(&self) -> Option<u64> {
        let ledger = &self.ledger;
        let retry_at = self.now + RETRY_MS;
        let is_unfinished = ledger.slot_to_free || self.state() == Some(State::Ending);
        let mut times =
            Vec::from_iter((is_unfinished || self.save_error.is_some()).then_some(retry_at));
        times.extend(ledger.unmetered.first().map(|_| self.now + CHECK_MS));
        times.extend(ledger.history.has_strays.then_some(retry_at));
        times.extend(ledger.history.expires_at());
        // Its storage is counted, whatever else it does.
        times.extend(ledger.has_logs().then_some(self.now + DAY_MS));
        times.extend(ledger.pointer.as_ref().map(|pointer| pointer.check_at));
        if let Some(snapshot) = &ledger.snapshot {
            let is_busy = matches!(snapshot.stage, Stage::Making | Stage::Removing { .. });
            times.extend((is_busy || snapshot.source_to_destroy).then_some(retry_at));
            times.extend(snapshot.removed_at(&self.policy));
        }
        if let Some(lease) = ledger.open_lease() {
            times.extend(TIMERS.into_iter().filter_map(|timer| self.time_of(timer, lease)));
        } else if !is_unfinished
            && !ledger.is_live()
            && !ledger.has_logs()
            && *ledger != Ledger::default()
        {
            times.push(ledger.forget_at);
        }
        // A time that has passed belongs to work that is under way.
        times.into_iter().min().map(|at| if at <= self.now { retry_at } else { at })
    }

    fn time_of(&self, timer: Timer, lease: &Record) -> Option<u64> {
        let sleep = &lease.sleep;
        let retry_at = self.now + RETRY_MS;
        let has_sandbox = sleep.asleep_since().is_none();
        let is_settled = sleep.is_awake() && !matches!(self.sandbox, Sandbox::Unknown);
        match timer {
            Timer::Check if is_settled => Some(self.now + CHECK_MS),
            Timer::Check => has_sandbox.then_some(retry_at),
            Timer::Deadline => lease.hard_deadline(self.policy.start_limit_ms).map(|it| it.at),
            Timer::Hold => lease.holders.holds().min().filter(|_| lease.state == State::Running),
            Timer::Idle => {
                let has_asked = self.tasks.is_resting(Work::Checking)
                    || self.tasks.is_under_way(Work::Checking);
                let ask_at = if has_asked { retry_at } else { self.now + LEAST_WAIT_MS };
                lease.idle_at().map(|at| at.max(ask_at).max(sleep.retry_at()))
            }
            Timer::Lapse => lease.holders.lapsed.first().map(|_| retry_at),
            Timer::Preview => lease.previews.live().map(|preview| preview.expires_at).min(),
            Timer::BudgetWarning => lease.meter.warns_at(),
            Timer::BudgetStop => lease.meter.stops_commands_at().filter(|_| has_sandbox),
            Timer::OutOfTime => lease.out_of_time_at().filter(|_| has_sandbox),
            Timer::Sleep => sleep.due_at.map(|at| at.max(sleep.retry_at())),
            Timer::LastStep => self.last_steps_at().find(|at| *at > self.now),
            Timer::SaveRetry => Some(sleep.retry_at()).filter(|at| *at > self.now),
        }
    }
}
