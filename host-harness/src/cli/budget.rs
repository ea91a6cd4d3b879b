//! Telling a person that a lease's budget is nearly spent, or has stopped their command.

use std::time::Duration;

use bridge_wire::usage::dollars;
use host_harness::{Details, Environment};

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

/// It also looks once a minute, since someone may give the lease another budget.
async fn warn_at_four_fifths(environment: &Environment, id: &str) {
    let (mut pause, mut back_off) = (SHORTEST_PAUSE, SHORTEST_PAUSE);
    loop {
        tokio::time::sleep(pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
        let warns_in_ms = match environment.details(id).await {
            Ok(Details { budget: None, .. }) => return,
            Ok(Details { budget: Some((budget, charged)), .. }) if charged >= budget / 5 * 4 => {
                let used =
                    format!("lease {id} has used over 80% of its budget of {}", dollars(budget));
                return print::remark("warning", format!("{used}, and will be stopped at 100%"));
            }
            details => details.ok().and_then(|details| details.budget_warns_in_ms),
        };
        (pause, back_off) = match warns_in_ms {
            Some(ms) => (Duration::from_millis(ms), SHORTEST_PAUSE),
            None => (back_off, LONGEST_PAUSE.min(2 * back_off)),
        };
    }
}
