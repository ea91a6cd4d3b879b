//! The caps that an isolated sandbox gets without asking, as far as this machine can enforce them.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::groups::{
    MOUNT, create_pair, enable_controllers, has_systemd, is_version_2, link, own_group, parents,
    remove_group, set_limits,
};
use super::scope;
use crate::sandbox::plan::{Plan, ResourceLimits};

const MIB: u64 = 1 << 20;

/// Three quarters of the memory that this process may use, in whole MiB.
pub fn usual_memory_bytes() -> u64 {
    let (hierarchy, file) =
        if is_version_2() { ("", "memory.max") } else { ("memory", "memory.limit_in_bytes") };
    let own = own_group(hierarchy).unwrap_or_default();
    let groups = own.ancestors().take_while(|group| group.starts_with(MOUNT));
    let limits = groups.filter_map(|group| first_number(&group.join(file)));
    let most = limits.chain(installed_bytes()).min().unwrap_or(i64::MAX.unsigned_abs());
    most / 4 * 3 / MIB * MIB
}

fn installed_bytes() -> Option<u64> {
    let figures = fs::read_to_string("/proc/meminfo").ok()?;
    let total = figures.lines().find_map(|line| line.strip_prefix("MemTotal:"))?;
    Some(total.split_whitespace().next()?.parse::<u64>().ok()? << 10)
}

/// None for a limit that is not set, which reads `max`.
fn first_number(path: &Path) -> Option<u64> {
    fs::read_to_string(path).ok()?.split_whitespace().next()?.parse().ok()
}

/// Adds what the limits that were asked for leave out. Returns each new group's list of members.
pub fn create(folder: &Path, plan: &Plan) -> Vec<File> {
    if plan.limits.is_some_and(|asked| asked.memory_bytes.is_some()) {
        return Vec::new();
    }
    let limits = ResourceLimits { memory_bytes: Some(plan.usual_memory_bytes), milli_cpus: None };
    let try_under = |hierarchy: &str, parent: &Path, limits| {
        let outer = parent.join(&plan.name);
        let created = create_pair(folder, hierarchy, &outer, limits);
        if created.is_err() && remove_group(&outer).is_ok() {
            let _ = fs::remove_file(link(folder, hierarchy));
        }
        created.ok()
    };
    if !is_version_2() {
        let missing = ["memory", "pids"].into_iter().filter(|it| !link(folder, it).is_symlink());
        return missing.filter_map(|it| try_under(it, &own_group(it).ok()?, limits)).collect();
    }
    if plan.limits.is_some() {
        let _ = add_memory(folder, limits);
        return Vec::new();
    }
    let Some(parent) = parent_in_version_2(plan, limits) else { return Vec::new() };
    let processes_only = ResourceLimits { memory_bytes: None, milli_cpus: None };
    let members = [limits, processes_only].into_iter().find_map(|it| try_under("", &parent, it));
    members.into_iter().collect()
}

/// A group that this process may write in already comes first, since asking systemd is slower.
fn parent_in_version_2(plan: &Plan, limits: ResourceLimits) -> Option<PathBuf> {
    if would_escape_limits() {
        return None;
    }
    let (parent, is_ours) = match parents(limits) {
        // What systemd enables in its own groups is for it to say.
        Ok(mut writable) => (writable.pop()?.1, !has_systemd()),
        Err(_) if has_systemd() && scope::is_in_session() => (scope::enter(plan).ok()?, true),
        Err(_) => return None,
    };
    if is_ours {
        let _ = enable_controllers(&parent, limits);
    }
    Some(parent)
}

/// In version 2 a sandbox's groups are beside this process's, so that one's limits don't reach it.
fn would_escape_limits() -> bool {
    let Ok(own) = own_group("") else { return true };
    let files = ["memory.max", "memory.high", "cpu.max"];
    own != Path::new(MOUNT) && files.iter().any(|file| first_number(&own.join(file)).is_some())
}

/// Caps the memory of groups of version 2 that were made for a limit on CPU.
fn add_memory(folder: &Path, limits: ResourceLimits) -> io::Result<()> {
    let inner = fs::read_link(link(folder, ""))?;
    for group in inner.parent().into_iter().chain([inner.as_path()]) {
        enable_controllers(group.parent().unwrap_or(group), limits)?;
        set_limits(group, "", limits)?;
    }
    Ok(())
}
