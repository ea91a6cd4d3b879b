//! Limits on a sandbox that is not a container, by control groups of version 1 or 2.
//!
//! Each limit is set on two groups, one inside the other. The sandbox is in the inner one and can
//! read its limits there. It could also mount that one and raise them, but never sees the outer.
//! Links in the sandbox's folder lead to the inner groups, so that whoever ends it can find them.

mod usual;

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use bridge_wire::error::ErrorBody;
use rustix::fs::{Access, Mode, OFlags, access};
use rustix::process::{DumpableBehavior, dumpable_behavior, set_dumpable_behavior};

pub use self::usual::usual_memory_bytes;
use super::plan::{MOST_PROCESSES, Plan, ResourceLimits};
use super::refusal::unsupported;
use crate::disk::if_found;

const MOUNT: &str = "/sys/fs/cgroup";
/// The folders under [`MOUNT`]: version 2 has one hierarchy, and version 1 one for each controller.
const HIERARCHIES: [&str; 4] = ["", "memory", "cpu", "pids"];
const PERIOD_MICROSECONDS: u64 = 100_000;
/// How long systemd may take to move a process, and a killed one to leave its group.
const SETTLING: Duration = Duration::from_secs(5);

/// The link to each inner group that a sandbox may have, and where programs look for that group.
pub fn places(folder: &Path) -> [(PathBuf, PathBuf); 4] {
    HIERARCHIES.map(|name| (link(folder, name), Path::new(MOUNT).join(name)))
}

fn link(folder: &Path, hierarchy: &str) -> PathBuf {
    folder.join(format!("cgroup-{hierarchy}"))
}

fn is_version_2() -> bool {
    Path::new(MOUNT).join("cgroup.controllers").exists()
}

fn has_systemd() -> bool {
    Path::new("/run/systemd/system").exists()
}

fn controllers(limits: ResourceLimits) -> Vec<&'static str> {
    let wanted = [limits.memory_bytes.map(|_| "memory"), limits.milli_cpus.map(|_| "cpu")];
    wanted.into_iter().flatten().chain(["pids"]).collect()
}

fn refusal(error: io::Error) -> ErrorBody {
    let fix = match (is_version_2(), has_systemd()) {
        (true, true) => {
            "log in so that `systemctl --user` works, with `Delegate=cpu memory pids` in user@.service"
        }
        (true, false) => "run the bridge in a control group whose parent it may write in",
        (false, _) => "this machine has cgroup v1, so run the bridge as root",
    };
    unsupported(
        format!("memory and CPU can't be limited here: {error}"),
        format!("{fix}; or use `--image`, whose engine sets the limits"),
    )
}

fn about(path: &Path) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

fn set(group: &Path, name: &str, value: impl ToString) -> io::Result<()> {
    let path = group.join(name);
    let opened = File::options().write(true).open(&path);
    opened.and_then(|mut it| it.write_all(value.to_string().as_bytes())).map_err(about(&path))
}

/// This process's group in one hierarchy.
fn own_group(hierarchy: &str) -> io::Result<PathBuf> {
    let groups = fs::read_to_string("/proc/self/cgroup")?;
    let path = groups.lines().find_map(|line| {
        let (names, path) = line.split_once(':')?.1.split_once(":/")?;
        names.split(',').any(|name| name == hierarchy).then_some(path)
    });
    let missing = || io::Error::other(format!("the kernel has no `{hierarchy}` controller"));
    Ok(Path::new(MOUNT).join(hierarchy).join(path.ok_or_else(missing)?))
}

/// The hierarchies to use, and the group in each under which ours go, unless systemd is to make it.
fn parents(limits: ResourceLimits) -> io::Result<Vec<(&'static str, PathBuf)>> {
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

/// Refuses limits that are sure not to work. Only trying shows what systemd will allow.
pub fn check(limits: ResourceLimits) -> Result<(), ErrorBody> {
    if is_version_2() && has_systemd() {
        Ok(())
    } else {
        parents(limits).map(drop).map_err(refusal)
    }
}

/// Makes the groups, and makes `command` start in them. Only limits that were asked for are refused
/// where they can't be set.
pub fn confine(command: &mut Command, folder: &Path, plan: &Plan) -> Result<(), ErrorBody> {
    let asked = plan.limits.map(|limits| create(folder, plan, limits));
    let asked = asked.transpose().map_err(refusal)?.unwrap_or_default();
    let usual = if plan.isolated { usual::create(folder, plan) } else { Vec::new() };
    let join = move || {
        let _ = offer_as_first_victim();
        for members in &usual {
            let _ = rustix::io::write(members, b"0");
        }
        asked.iter().try_for_each(|members| Ok(rustix::io::write(members, b"0").map(drop)?))
    };
    // SAFETY: between the fork and the `exec` it only makes system calls.
    unsafe { command.pre_exec(join) };
    Ok(())
}

/// Has the kernel kill this process and its descendants before any other when memory runs out.
fn offer_as_first_victim() -> rustix::io::Result<()> {
    // The file is root's for as long as the process can't be dumped.
    let before = dumpable_behavior()?;
    set_dumpable_behavior(DumpableBehavior::Dumpable)?;
    let flags = OFlags::WRONLY | OFlags::CLOEXEC;
    let score = rustix::fs::open(c"/proc/self/oom_score_adj", flags, Mode::empty());
    set_dumpable_behavior(before)?;
    rustix::io::write(score?, b"1000").map(drop)
}

/// Returns the list of members of each inner group.
fn create(folder: &Path, plan: &Plan, limits: ResourceLimits) -> io::Result<Vec<File>> {
    let is_scope = is_version_2() && has_systemd();
    let parents = if is_scope { vec![("", enter_scope(plan)?)] } else { parents(limits)? };
    let create = |(hierarchy, parent): (&str, PathBuf)| {
        if hierarchy.is_empty() {
            enable_controllers(&parent, limits)?;
        }
        create_pair(folder, hierarchy, &parent.join(&plan.name), limits)
    };
    parents.into_iter().map(create).collect()
}

/// Makes the two groups of one hierarchy, and returns the inner one's list of members.
fn create_pair(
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

fn enable_controllers(group: &Path, limits: ResourceLimits) -> io::Result<()> {
    let available = fs::read_to_string(group.join("cgroup.controllers"))?;
    controllers(limits).into_iter().try_for_each(|name| {
        if !available.split_whitespace().any(|it| it == name) {
            let problem = format!("the `{name}` controller is not delegated to this user");
            return Err(io::Error::other(problem));
        }
        set(group, "cgroup.subtree_control", format!("+{name}"))
    })
}

fn set_limits(group: &Path, hierarchy: &str, limits: ResourceLimits) -> io::Result<()> {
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

/// Has systemd put this process in a scope that is ours to divide, and returns the scope's group.
/// The limits are not left to systemd, which says nothing of one that it can't set.
fn enter_scope(plan: &Plan) -> io::Result<PathBuf> {
    let unit = format!("{}.scope", plan.name);
    let pid = std::process::id().to_string();
    let mut call = Command::new("busctl");
    call.env("XDG_RUNTIME_DIR", &plan.runtime_folder);
    call.args((!rustix::process::geteuid().is_root()).then_some("--user"));
    call.args(["call", "org.freedesktop.systemd1", "/org/freedesktop/systemd1"]);
    call.args(["org.freedesktop.systemd1.Manager", "StartTransientUnit", "ssa(sv)a(sa(sv))"]);
    call.args([&unit, "fail", "3", "PIDs", "au", "1", &pid, "Delegate", "b", "true"]);
    call.args(["CollectMode", "s", "inactive-or-failed", "0"]);
    let output = call.output().map_err(about(Path::new("busctl")))?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(io::Error::other(format!("systemd gave no scope: {}", said.trim())));
    }
    let scope = settle(|| {
        let own = own_group("")?;
        if own.ends_with(&unit) { Ok(own) } else { Err(io::Error::other("systemd gave no scope")) }
    })?;
    let keeper = scope.join("keeper");
    fs::create_dir(&keeper).map_err(about(&keeper))?;
    set(&keeper, "cgroup.procs", pid)?;
    Ok(scope)
}

fn settle<T>(mut attempt: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    let began = Instant::now();
    loop {
        match attempt() {
            Err(_) if began.elapsed() < SETTLING => std::thread::sleep(Duration::from_millis(5)),
            result => return result,
        }
    }
}

/// How many of the sandbox's processes the kernel has killed for memory.
pub fn memory_kills(folder: &Path) -> u64 {
    bridge_runner::limits::memory_kills(&link(folder, ""), &link(folder, "memory"))
}

/// Removes a sandbox's groups, which the kernel allows only once they have no process.
pub fn remove(folder: &Path) -> io::Result<()> {
    let inner_groups = HIERARCHIES.iter().filter_map(|it| fs::read_link(link(folder, it)).ok());
    for inner in inner_groups {
        inner.parent().map_or(Ok(()), |outer| settle(|| remove_group(outer)))?;
    }
    Ok(())
}

fn remove_group(group: &Path) -> io::Result<()> {
    let entries = fs::read_dir(group).into_iter().flatten().flatten();
    for inner in entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir())) {
        remove_group(&inner.path())?;
    }
    if_found(fs::remove_dir(group)).map(drop).map_err(about(group))
}
