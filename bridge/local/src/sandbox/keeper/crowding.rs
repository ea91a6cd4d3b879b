//! When a keeper stops its sandbox for the number of its processes. The kernel holds root to no
//! resource limit on them, and in a container root can make no control group.

use std::time::Duration;

use bridge_runner::tree;
use bridge_wire::lease::StopCause;
use rustix::process::{getpid, getuid};

use super::backend::Start;
use super::deadline::platform;
use crate::sandbox::plan::MOST_PROCESSES;
use crate::sandbox::{cgroup, threads};

const PAUSE: Duration = Duration::from_millis(200);

/// Resolves when the sandbox must stop, with the reason.
pub async fn reached(Start { folder, plan, .. }: &Start) -> StopCause {
    tokio::time::sleep(PAUSE).await;
    let is_capped =
        !getuid().is_root() || plan.container.is_some() || cgroup::caps_processes(folder);
    if is_capped || !plan.isolated {
        return std::future::pending().await;
    }
    let most = u64::from(MOST_PROCESSES);
    // The machine's count costs one read, and the sandbox's a search of `/proc`.
    while threads::on_machine().is_some_and(|count| count <= most) || own_threads() <= most {
        tokio::time::sleep(PAUSE).await;
    }
    platform(&format!("it had more than {most} processes and threads"))
}

fn own_threads() -> u64 {
    let processes = tree::levels(getpid(), |_| false).concat();
    processes.iter().map(|process| process.states().count() as u64).sum()
}
