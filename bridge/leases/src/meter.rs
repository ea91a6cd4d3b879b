//! How long a lease's sandboxes have run, and how much of its budget that has used.

use bridge_wire::ids::Generation;
use bridge_wire::usage::{self as wire, Spending, Totals};
use serde::{Deserialize, Serialize};

use crate::prices::Rates;
use crate::usage::{DAY_MS, day_of};

/// How many runs are remembered as having begun.
const KEPT_RUNS: usize = 16;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Meter {
    /// The sum of the stretches that are over.
    closed: Totals,
    /// None while no sandbox runs.
    open: Option<Stretch>,
    /// What the present boot's runner last said of its CPU time.
    heard_cpu_ms: u64,
    /// How much of that has been looked at.
    counted_cpu_ms: u64,
    stretches: u64,
    before_latest_run: Totals,
    /// The keys of the latest runs, so that a repeated request begins none again.
    runs: Vec<Generation>,
    budget: Option<Budget>,
}

/// A time in which one sandbox ran, for one owner and within one day.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stretch {
    pub number: u64,
    pub started_at: u64,
    pub totals: Totals,
}

impl Stretch {
    fn until(&self) -> u64 {
        self.started_at + self.totals.running_ms
    }
}

/// It is kept as running time, so that nothing a sandbox says has a part in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Budget {
    nano_usd: u64,
    allowed_ms: u64,
    /// The lease's running time when the budget was given.
    from_ms: u64,
    warned: bool,
    /// Whether the commands that ran when it was spent are known to have ended.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    stopped: bool,
}

impl Meter {
    /// How far the running sandbox has been counted; none if none runs.
    pub fn counted_until(&self) -> Option<u64> {
        self.open.map(|open| open.until())
    }

    pub fn boot(&mut self, at: u64) {
        self.heard_cpu_ms = 0;
        self.counted_cpu_ms = 0;
        self.begin_stretch(at, 1);
    }

    fn begin_stretch(&mut self, started_at: u64, boots: u64) {
        self.end_stretch();
        self.stretches += 1;
        let totals = Totals { boots, ..Totals::default() };
        self.open = Some(Stretch { number: self.stretches, started_at, totals });
    }

    pub fn end_stretch(&mut self) {
        self.closed = self.total();
        self.open = None;
    }

    /// What is used from now on is counted apart, for another owner.
    pub fn split(&mut self) {
        if let Some(at) = self.counted_until() {
            self.begin_stretch(at, 0);
        }
    }

    pub fn hear_cpu_time(&mut self, cpu_ms: u64) {
        self.heard_cpu_ms = self.heard_cpu_ms.max(cpu_ms);
    }

    /// Counts the time until `now`, and what is new in the runner's figure as far as the sandbox's
    /// size allows. Returns the stretches that have changed.
    pub fn advance(&mut self, now: u64, rates: Rates) -> Vec<Stretch> {
        let mut new_cpu_ms = self.heard_cpu_ms - self.counted_cpu_ms;
        self.counted_cpu_ms = self.heard_cpu_ms;
        let mut changed = Vec::new();
        while let Some(open) = &mut self.open {
            let midnight = (u64::from(day_of(open.started_at)) + 1) * DAY_MS;
            let running_ms = now.clamp(open.until(), midnight) - open.started_at;
            let most_cpu_ms = (running_ms as f64 * rates.cpus) as u64;
            let cpu_ms = new_cpu_ms.min(most_cpu_ms.saturating_sub(open.totals.cpu_ms));
            new_cpu_ms -= cpu_ms;
            let cpu_ms = open.totals.cpu_ms + cpu_ms;
            let cost = (running_ms as f64 * rates.running + cpu_ms as f64 * rates.cpu) as u64;
            let nano_usd = cost.max(open.totals.nano_usd);
            open.totals = Totals { running_ms, cpu_ms, nano_usd, ..open.totals };
            changed.push(*open);
            if now <= midnight {
                break;
            }
            self.split();
        }
        changed
    }

    fn total(&self) -> Totals {
        self.closed + self.open.map(|open| open.totals).unwrap_or_default()
    }

    pub fn has_begun(&self, run: &Generation) -> bool {
        self.runs.contains(run)
    }

    /// A run has taken the lease up. Runs that overlap share the sum of their budgets.
    pub fn begin_run(&mut self, run: &Generation, budget: Option<u64>, alone: bool, rates: Rates) {
        self.runs.push(run.clone());
        self.runs.drain(..self.runs.len().saturating_sub(KEPT_RUNS));
        self.before_latest_run = self.total();
        let Some(nano_usd) = budget else { return };
        let shared = self.budget.filter(|_| !alone);
        let nano_usd = nano_usd.saturating_add(shared.map_or(0, |it| it.nano_usd));
        let from_ms = shared.map_or(self.total().running_ms, |it| it.from_ms);
        // The cap keeps sums of times from overflowing.
        let allowed_ms = ((nano_usd as f64 / rates.busy()) as u64).clamp(1, 1 << 48);
        self.budget = Some(Budget { nano_usd, allowed_ms, from_ms, warned: false, stopped: false });
    }

    pub fn drop_budget(&mut self) {
        self.budget = None;
    }

    pub fn budget_nano_usd(&self) -> Option<u64> {
        self.budget.map(|budget| budget.nano_usd)
    }

    /// When this share of the budget is used.
    fn reaches(&self, percent: u64) -> Option<u64> {
        self.has_run_for(self.budget?.allowed_ms * percent / 100)
    }

    /// When the budget will have been overrun by this long.
    pub fn overrun_at(&self, ms: u64) -> Option<u64> {
        self.has_run_for(self.budget?.allowed_ms + ms)
    }

    /// When the budget has been charged for this long. Without a running sandbox that is never, or
    /// long ago.
    fn has_run_for(&self, ms: u64) -> Option<u64> {
        let used_ms = self.total().running_ms.saturating_sub(self.budget?.from_ms);
        match ms.saturating_sub(used_ms) {
            0 => Some(0),
            left_ms => self.counted_until().map(|until| until + left_ms),
        }
    }

    pub fn spent_at(&self) -> Option<u64> {
        self.reaches(100)
    }

    pub fn is_spent(&self, now: u64) -> bool {
        self.spent_at().is_some_and(|at| at <= now)
    }

    /// None once the warning has been given.
    pub fn warns_at(&self) -> Option<u64> {
        self.reaches(80).filter(|_| self.budget.is_some_and(|budget| !budget.warned))
    }

    pub fn note_warning(&mut self) {
        self.budget.iter_mut().for_each(|budget| budget.warned = true);
    }

    /// When the commands are to be stopped for the budget's sake; none once they have been.
    pub fn stops_commands_at(&self) -> Option<u64> {
        self.spent_at().filter(|_| self.budget.is_some_and(|budget| !budget.stopped))
    }

    pub fn note_stop(&mut self) {
        self.budget.iter_mut().for_each(|budget| budget.stopped = true);
    }

    pub fn spending(&self, now: u64, rates: Rates) -> Spending {
        let mut meter = self.clone();
        meter.advance(now, rates);
        let total = meter.total();
        let budget = self.budget.map(|budget| {
            let share =
                total.running_ms.saturating_sub(budget.from_ms) as f64 / budget.allowed_ms as f64;
            wire::Budget {
                nano_usd: budget.nano_usd,
                charged_nano_usd: (share * budget.nano_usd as f64) as u64,
                warns_at: self.reaches(80).filter(|at| *at > now),
            }
        });
        Spending { total, latest_run: total - self.before_latest_run, budget }
    }
}
