//! What a process and its descendants hold, read from `/proc`.

use std::fs;
use std::path::Path;

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub processes: usize,
    pub descriptors: usize,
    /// Resident, and not backed by a file.
    pub memory_kib: u64,
}

impl Usage {
    pub fn of_tree(pid: u32) -> Self {
        let folder = Path::new("/proc").join(pid.to_string());
        let status = fs::read_to_string(folder.join("status")).unwrap_or_default();
        let memory = status.lines().find_map(|line| line.strip_prefix("RssAnon:"));
        let mut usage = Self {
            processes: 1,
            descriptors: fs::read_dir(folder.join("fd")).map_or(0, Iterator::count),
            memory_kib: memory
                .map_or(0, |text| text.trim_end_matches("kB").trim().parse().unwrap()),
        };
        for task in fs::read_dir(folder.join("task")).into_iter().flatten().flatten() {
            let children = fs::read_to_string(task.path().join("children")).unwrap_or_default();
            for child in children.split_whitespace().map(|pid| Self::of_tree(pid.parse().unwrap()))
            {
                usage.processes += child.processes;
                usage.descriptors += child.descriptors;
                usage.memory_kib += child.memory_kib;
            }
        }
        usage
    }
}

/// The bytes in all files under `path`.
pub fn disk_bytes(path: &Path) -> u64 {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => fs::read_dir(path)
            .into_iter()
            .flatten()
            .flatten()
            .map(|it| disk_bytes(&it.path()))
            .sum(),
        found => found.map_or(0, |file| file.len()),
    }
}
