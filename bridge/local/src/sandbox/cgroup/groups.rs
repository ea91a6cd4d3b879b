//! Finds, makes and removes control groups, of version 1 or 2.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::{Access, access};

use crate::disk::if_found;
use crate::sandbox::plan::{MOST_PROCESSES, ResourceLimits};

pub const MOUNT: &str = "/sys/fs/cgroup";
const PERIOD_MICROSECONDS: u64 = 100_000;
/// How long systemd may take to move a process, and a killed one to leave its group.
const SETTLING: Duration = Duration::from_secs(5);

pub fn link(folder: &Path, hierarchy: &str) -> PathBuf {
    folder.join(format!("cgroup-{hierarchy}"))
}

pub fn is_version_2() -> bool {
    Path::new(MOUNT).join("cgroup.controllers").exists()
}

pub fn has_systemd() -> bool {
    Path::new("/run/systemd/system").exists()
}

fn controllers(limits: ResourceLimits) -> Vec<&'static str> {
    let wanted = [limits.memory_bytes.map(|_| "memory"), limits.milli_cpus.map(|_| "cpu")];
    wanted.into_iter().flatten().chain(["pids"]).collect()
}

pub fn about(path: &Path) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

pub fn set(group: &Path, name: &str, value: impl ToString) -> io::Result<()> {
    let path = group.join(name);
    let opened = File::options().write(true).open(&path);
    opened.and_then(|mut it| it.write_all(value.to_string().as_bytes())).map_err(about(&path))
}

/// This process's group in one hierarchy.
pub fn own_group(hierarchy: &str) -> io::Result<PathBuf> {
    let groups = fs::read_to_string("/proc/self/cgroup")?;
    let path = groups.lines().find_map(|line| {
        let (names, path) = line.split_once(':')?.1.split_once(":/")?;
        names.split(',').any(|name| name == hierarchy).then_some(path)
    });
    let missing = || io::Error::other(format!("the kernel has no `{hierarchy}` controller"));
    Ok(Path::new(MOUNT).join(hierarchy).join(path.ok_or_else(missing)?))
}

/// The hierarchies to use, and the group in each under which ours go, unless systemd is to make it.
pub fn parents(limits: ResourceLimits) -> io::Result<Vec<(&'static str, PathBuf)>> {
    let parents = if is_version_2() {
        // A group that has processes can't also have groups with limits, unless it is the top one.
        let own = own_group("")?;
        vec![("", own.parent().filter(|it| it.starts_with(MOUNT)).unwrap_or(&own).into())]
    } else {
        let own = |name| Ok((name, own_group(name)?));
        controllers(limits).into_iter().map(own).collect::<io::Result<_>>()?
    };
    for (_, parent) in &parents {
        access(parent, Access::WRITE_OK).map_err(io::Error::from).map_err(about(parent))?;
    }
    Ok(parents)
}

/// Makes the two groups of one hierarchy, and returns the inner one's list of members.
pub fn create_pair(
    folder: &Path,
    hierarchy: &str,
    outer: &Path,
    limits: ResourceLimits,
) -> io::Result<File> {
    let inner = outer.join("inner");
    std::os::unix::fs::symlink(&inner, link(folder, hierarchy))?;
    fs::create_dir(outer).map_err(about(outer))?;
    set_limits(outer, hierarchy, limits)?;
    if hierarchy.is_empty() {
        enable_controllers(outer, limits)?;
    }
    fs::create_dir(&inner).map_err(about(&inner))?;
    set_limits(&inner, hierarchy, limits)?;
    // To move a whole process the kernel waits for every CPU. A new child has only one thread.
    let members = if hierarchy.is_empty() { "cgroup.procs" } else { "tasks" };
    File::options().write(true).open(inner.join(members))
}

pub fn enable_controllers(group: &Path, limits: ResourceLimits) -> io::Result<()> {
    let available = fs::read_to_string(group.join("cgroup.controllers"))?;
    controllers(limits).into_iter().try_for_each(|name| {
        if !available.split_whitespace().any(|it| it == name) {
            let problem = format!("the `{name}` controller is not delegated to this user");
            return Err(io::Error::other(problem));
        }
        set(group, "cgroup.subtree_control", format!("+{name}"))
    })
}

pub fn set_limits(group: &Path, hierarchy: &str, limits: ResourceLimits) -> io::Result<()> {
    // A kernel that does not count swap has no file for it.
    let set_swap = |name, value| if_found(set(group, name, value)).map(drop);
    match (hierarchy, limits.memory_bytes) {
        ("", Some(bytes)) => set(group, "memory.max", bytes).and(set_swap("memory.swap.max", 0))?,
        ("memory", Some(bytes)) => {
            set(group, "memory.limit_in_bytes", bytes)?;
            set_swap("memory.memsw.limit_in_bytes", bytes)?;
        }
        _ => {}
    }
    match (hierarchy, limits.milli_cpus.map(|it| u64::from(it) * PERIOD_MICROSECONDS / 1000)) {
        ("", Some(quota)) => set(group, "cpu.max", format!("{quota} {PERIOD_MICROSECONDS}"))?,
        ("cpu", Some(quota)) => {
            set(group, "cpu.cfs_period_us", PERIOD_MICROSECONDS)?;
            set(group, "cpu.cfs_quota_us", quota)?;
        }
        _ => {}
    }
    if matches!(hierarchy, "" | "pids") { set(group, "pids.max", MOST_PROCESSES) } else { Ok(()) }
}

pub fn remove_group(group: &Path) -> io::Result<()> {
    let entries = fs::read_dir(group).into_iter().flatten().flatten();
    for inner in entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir())) {
        remove_group(&inner.path())?;
    }
    if_found(fs::remove_dir(group)).map(drop).map_err(about(group))
}

/// Repeats an attempt for as long as systemd or the kernel may take.
pub fn settle<T>(mut attempt: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    let began = Instant::now();
    loop {
        match attempt() {
            Err(_) if began.elapsed() < SETTLING => std::thread::sleep(Duration::from_millis(5)),
            result => return result,
        }
    }
}
