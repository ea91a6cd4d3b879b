//! Telling a person that a lease's budget is nearly spent, or has stopped their command.

use std::time::{Duration, Instant};

use bridge_wire::usage::dollars;
use host_harness::Environment;

use super::global::Outcome;
use super::interrupts::Interrupts;
use super::print;
use super::usage::OWN_FAILURE;

const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// Awaits `work`, and meanwhile watches the budget of the lease `id`, if there is one to watch.
/// A lease that is renewed needs none of this, since the plugin warns of its budget.
pub async fn watching<T>(
    environment: &Environment,
    id: Option<&str>,
    work: impl Future<Output = T>,
) -> T {
    let watch = async {
        if let Some(id) = id {
            warn_at_four_fifths(environment, id).await;
        }
        std::future::pending().await
    };
    tokio::select! {
        value = work => value,
        never = watch => never,
    }
}

/// A command that is stopped for its lease to sleep has a status that does not say why.
/// `id` is that of its lease, if that has a budget.
pub async fn unless_spent(
    environment: &Environment,
    id: Option<&str>,
    outcome: Outcome,
    interrupts: &mut Interrupts,
) -> Outcome {
    let status = outcome?;
    let Some(id) = id.filter(|_| interrupts.status().is_none()) else { return Ok(status) };
    let budget = interrupts.unless(environment.details(id)).await.and_then(|it| it.ok()?.budget);
    let Some((budget, _)) = budget.filter(|(budget, charged)| charged >= budget) else {
        return Ok(status);
    };
    print::remark("error", format!("lease {id} has used up its budget of {}", dollars(budget)));
    Ok(OWN_FAILURE)
}

async fn warn_at_four_fifths(environment: &Environment, id: &str) {
    let (mut first, mut pause) = (None, SHORTEST_PAUSE);
    loop {
        tokio::time::sleep(pause).await;
        let Ok(details) = environment.details(id).await else {
            pause = LONGEST_PAUSE.min(2 * pause);
            continue;
        };
        let Some((budget, charged)) = details.budget else { return };
        let Some(left) = (budget / 5 * 4).checked_sub(charged).filter(|left| *left > 0) else {
            let used = format!("lease {id} has used over 80% of its budget of {}", dollars(budget));
            return print::remark("warning", format!("{used}, and will be stopped at 100%"));
        };
        // A budget is charged at an even rate, which two looks give.
        let (then, earlier) = *first.get_or_insert((Instant::now(), charged));
        let since = then.elapsed().as_secs_f64();
        let until = since * left as f64 / charged.saturating_sub(earlier) as f64;
        pause = match Duration::try_from_secs_f64(until) {
            Ok(until) => until.clamp(SHORTEST_PAUSE, LONGEST_PAUSE),
            Err(_) => LONGEST_PAUSE.min(2 * pause),
        };
    }
}
