//! The sandbox's limits as seen from inside: whether the kernel enforces them, and whether it has
//! killed a process for memory.

use std::io;
use std::path::Path;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::setup::Setup;

const GROUPS: &str = "/sys/fs/cgroup";

/// Fails if a limit that was asked for is not in force. A container engine that can't set one may
/// only warn of that, and what it says of its abilities is not to be trusted.
pub(crate) fn check() -> io::Result<()> {
    let Setup { memory_bytes, milli_cpus, .. } = Setup::get();
    let any_number = Some(u64::MAX).filter(|_| memory_bytes.is_some() || milli_cpus.is_some());
    for (what, most, files) in [
        ("memory", *memory_bytes, ["memory.max", "memory/memory.limit_in_bytes"]),
        ("CPU", milli_cpus.and(any_number), ["cpu.max", "cpu/cpu.cfs_quota_us"]),
        ("processes", any_number, ["pids.max", "pids/pids.max"]),
    ] {
        let Some(most) = most else { continue };
        let text =
            files.iter().find_map(|it| std::fs::read_to_string(Path::new(GROUPS).join(it)).ok());
        let limit = text.and_then(|text| text.split_whitespace().next()?.parse::<u64>().ok());
        if limit.is_none_or(|limit| limit > most) {
            return Err(io::Error::other(format!(
                "its limit on {what} was not set; a rootless engine needs cgroup v2, with \
                 `Delegate=cpu memory pids` in user@.service"
            )));
        }
    }
    Ok(())
}

/// Inside a user namespace the kernel counts only that namespace's processes against this limit.
pub(crate) fn cap_processes() -> io::Result<()> {
    let Some(most) = Setup::get().most_processes else { return Ok(()) };
    let most = Some(most.min(getrlimit(Resource::Nproc).maximum.unwrap_or(u64::MAX)));
    Ok(setrlimit(Resource::Nproc, Rlimit { current: most, maximum: most })?)
}

/// How many kills for memory a control group has had, given where it would be in each version.
pub fn memory_kills(version_2: &Path, version_1: &Path) -> u64 {
    let counts = std::fs::read_to_string(version_2.join("memory.events"))
        .or_else(|_| std::fs::read_to_string(version_1.join("memory.oom_control")));
    let counts = counts.unwrap_or_default();
    counts.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok()).unwrap_or(0)
}

fn own_kills() -> u64 {
    memory_kills(Path::new(GROUPS), &Path::new(GROUPS).join("memory"))
}

/// Watches for a kill from now on, in a sandbox that has a limit.
pub(crate) struct MemoryWatch {
    limit_bytes: u64,
    kills_before: u64,
}

impl MemoryWatch {
    pub fn begin() -> Option<Self> {
        let Setup { memory_bytes, usual_memory_bytes, .. } = Setup::get();
        Some(Self { limit_bytes: memory_bytes.or(*usual_memory_bytes)?, kills_before: own_kills() })
    }

    /// What to tell whoever ran a command that has failed.
    pub fn note(self) -> Option<String> {
        let limit = self.limit_bytes >> 20;
        (own_kills() > self.kills_before).then(|| {
            format!("out of memory: a process was killed at the sandbox's limit of {limit} MiB")
        })
    }
}
