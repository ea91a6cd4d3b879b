//! When a keeper stops its sandbox for the number of its processes, where there is no control group.
//! The kernel holds root to no resource limit on them, and under Landlock that limit is loose, since
//! it must allow for all of the user's others.

use std::time::{Duration, Instant};

use bridge_runner::tree;
use bridge_wire::lease::StopCause;
use rustix::process::{getpid, getuid};

use super::backend::Start;
use super::deadline::platform;
use crate::sandbox::plan::MOST_PROCESSES;
use crate::sandbox::{cgroup, threads};

const PAUSE: Duration = Duration::from_millis(200);
/// How often they are counted on a crowded machine in any case, since the end of others can hide them.
const ROUTINE: Duration = Duration::from_secs(3);

/// Resolves when the sandbox must stop, with the reason.
pub async fn reached(Start { folder, plan, .. }: &Start) -> StopCause {
    tokio::time::sleep(PAUSE).await;
    let has_resource_limit = !getuid().is_root() && plan.landlock.is_none();
    let is_capped =
        has_resource_limit || plan.container.is_some() || cgroup::caps_processes(folder);
    if is_capped || !plan.isolated {
        return std::future::pending().await;
    }
    let most = u64::from(MOST_PROCESSES);
    let mut others = 0;
    let mut counted_at = Instant::now();
    loop {
        // The machine's count costs one read, and the sandbox's a search of `/proc`.
        let all = threads::on_machine().unwrap_or(u64::MAX);
        others = all.min(others);
        if all - others > most || all > most && counted_at.elapsed() > ROUTINE {
            let own = own_threads();
            if own > most {
                return platform(&format!("it had more than {most} processes and threads"));
            }
            others = all.saturating_sub(own);
            counted_at = Instant::now();
        }
        tokio::time::sleep(PAUSE).await;
    }
}

fn own_threads() -> u64 {
    let processes = tree::levels(getpid(), |_| false).concat();
    processes.iter().map(|process| process.states().count() as u64).sum()
}
