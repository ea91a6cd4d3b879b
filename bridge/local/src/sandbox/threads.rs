//! The cap on a sandbox's processes and threads, where no control group enforces it.

use bridge_wire::lease::Isolation;

use super::plan::MOST_PROCESSES;

/// How many the whole machine has.
pub fn on_machine() -> Option<u64> {
    let load = std::fs::read_to_string("/proc/loadavg").ok()?;
    load.split_once('/')?.1.split(' ').next()?.parse().ok()
}

/// The runner's `RLIMIT_NPROC`. Without a user namespace, the kernel counts all of the user's
/// threads against it.
pub fn resource_limit(isolation: Isolation) -> Option<u64> {
    let others = match isolation {
        Isolation::Bubblewrap => 0,
        Isolation::Landlock => on_machine()?,
        Isolation::Container | Isolation::None => return None,
    };
    Some(others + u64::from(MOST_PROCESSES))
}
