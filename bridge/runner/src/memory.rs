//! Tells when the kernel has killed a process because the sandbox reached its memory limit.

use std::path::Path;

use crate::setup::Setup;

/// How many such kills a control group has had, given where it would be in each version.
pub fn kills(version_2: &Path, version_1: &Path) -> u64 {
    let counts = std::fs::read_to_string(version_2.join("memory.events"))
        .or_else(|_| std::fs::read_to_string(version_1.join("memory.oom_control")));
    let counts = counts.unwrap_or_default();
    counts.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok()).unwrap_or(0)
}

fn own_kills() -> u64 {
    kills(Path::new("/sys/fs/cgroup"), Path::new("/sys/fs/cgroup/memory"))
}

/// Watches for a kill from now on, in a sandbox that has a limit.
pub(crate) struct MemoryWatch {
    limit_bytes: u64,
    kills_before: u64,
}

impl MemoryWatch {
    pub fn begin() -> Option<Self> {
        Some(Self { limit_bytes: Setup::get().memory_bytes?, kills_before: own_kills() })
    }

    /// What to tell whoever ran a command that has failed.
    pub fn note(self) -> Option<String> {
        let limit = self.limit_bytes >> 20;
        (own_kills() > self.kills_before).then(|| {
            format!("out of memory: a process was killed at the sandbox's limit of {limit} MiB")
        })
    }
}
