//! What the log and errors say about a run's cost and its budget.

use bridge_wire::ids::LeaseId;
use bridge_wire::lease::{Lease as Record, LeaseState};
use bridge_wire::usage::{Budget, Spending, dollars};

use super::holders::renewal_period;
use crate::call::Call;
use crate::error::{Error, Kind};
use crate::platform::Severity;
use crate::types::lease::Lease;

/// Logs the time and cost of the run that has just ended.
pub fn log_cost(call: &Call, lease: &Lease, spending: Spending) {
    let run = spending.latest_run;
    let minutes = run.running_ms / 60_000;
    let ms = run.running_ms % 60_000;
    let time = match minutes {
        0 => format!("{}.{} s", ms / 1000, ms % 1000 / 100),
        _ => format!("{minutes} min {} s", ms / 1000),
    };
    let cost = dollars(run.nano_usd);
    let whose = lease.run_in_words(call.issue_id.as_deref());
    call.log(Severity::Info, &format!("{whose} took {time}, and cost an estimated {cost}"));
    if let Some(reason) = spent(&lease.id, spending) {
        call.log(Severity::Warning, &reason);
    }
}

/// Warns in the first renewal after 80% of a budget has been charged. The plugin remembers nothing,
/// so it tells that renewal from later ones by how far past the mark the charge has come.
pub fn warn_of_budget(call: &Call, record: &Record) {
    let Spending { latest_run, budget: Some(budget), .. } = record.spending else { return };
    let Budget { nano_usd, charged_nano_usd: charged, .. } = budget;
    let share_past = charged.saturating_sub(nano_usd / 5 * 4) as f64 / charged.max(1) as f64;
    let past_ms = (share_past * latest_run.running_ms as f64) as u64;
    let percent = (charged.saturating_mul(100) / nano_usd.max(1)).min(100);
    // A sleeper's charge stands still, so each of its renewals would look like the first.
    if percent >= 80 && record.state != LeaseState::Asleep && past_ms < renewal_period(record) {
        let message = format!(
            "the run on lease {} has used {percent}% of its budget of {}; at 100% it is stopped",
            record.id,
            dollars(nano_usd)
        );
        call.log(Severity::Warning, &message);
    }
}

/// The error for a command that was cut short, if its lease's budget is why.
pub fn over_budget(record: &Record) -> Option<Error> {
    let error = Error::new(Kind::AtCapacity, "over_budget", spent(&record.id, record.spending)?);
    Some(error.with_hint("its files are kept; raise maxCostUsd (`--budget`) and resume the lease"))
}

/// The reason for a stop, if the budget is spent.
fn spent(id: &LeaseId, spending: Spending) -> Option<String> {
    let budget = spending.budget.filter(|budget| budget.charged_nano_usd >= budget.nano_usd)?;
    let most = dollars(budget.nano_usd);
    Some(format!("the run on lease {id} was stopped, because it has used up its budget of {most}"))
}
