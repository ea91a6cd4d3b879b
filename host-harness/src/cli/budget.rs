//! The warning that a lease's budget is nearly spent. A run that holds its lease gets the plugin's.

use std::time::{Duration, Instant};

use bridge_wire::usage::dollars;
use host_harness::Environment;

use super::print;

const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// Awaits `work`, and meanwhile watches the budget of the lease `id`, if there is one to watch.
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
