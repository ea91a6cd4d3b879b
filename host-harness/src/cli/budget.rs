//! Telling a person that a lease's budget is nearly spent, or has stopped their command.

use std::time::Duration;

use bridge_wire::usage::dollars;
use host_harness::{Environment, LeaseView};

use super::interrupts::Interrupts;
use super::print;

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

/// Says so if the budget has stopped a command, whose status does not say why. `id` is that of its
/// lease, if that has a budget.
pub async fn is_spent(
    environment: &Environment,
    id: Option<&str>,
    interrupts: &mut Interrupts,
) -> bool {
    let Some(id) = id.filter(|_| interrupts.status().is_none()) else { return false };
    let view = interrupts.unless(environment.show(id)).await.and_then(Result::ok);
    let Some(budget) = view.and_then(|view| view.spent_budget()) else { return false };
    let budget = dollars(budget.nano_usd);
    print::remark("error", format!("lease {id} has used up its budget of {budget}"));
    true
}

/// It also looks once a minute, since someone may give the lease another budget.
async fn warn_at_four_fifths(environment: &Environment, id: &str) {
    let mut pause = SHORTEST_PAUSE;
    let mut back_off = SHORTEST_PAUSE;
    loop {
        tokio::time::sleep(pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
        let warns_in_ms = match environment.show(id).await {
            Ok(LeaseView { budget: None, .. }) => return,
            Ok(LeaseView { budget: Some(it), .. })
                if it.charged_nano_usd >= it.nano_usd / 5 * 4 =>
            {
                let used = format!(
                    "lease {id} has used over 80% of its budget of {}",
                    dollars(it.nano_usd)
                );
                return print::warning(format!("{used}, and will be stopped at 100%"));
            }
            view => view.ok().and_then(|view| view.budget?.warns_in_ms),
        };
        (pause, back_off) = match warns_in_ms {
            Some(ms) => (Duration::from_millis(ms), SHORTEST_PAUSE),
            None => (back_off, LONGEST_PAUSE.min(2 * back_off)),
        };
    }
}
