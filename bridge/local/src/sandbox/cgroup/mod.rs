//! Limits on a sandbox that is not a container, by control groups of version 1 or 2.
//!
//! Each limit is set on two groups, one inside the other. The sandbox is in the inner one and can
//! read its limits there. It could also mount that one and raise them, but never sees the outer.
//! Links in the sandbox's folder lead to the inner groups, so that whoever ends it can find them.

mod groups;
mod scope;
mod usual;

use std::fs::{self, File};
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use bridge_wire::error::ErrorBody;
use rustix::fs::{Mode, OFlags};
use rustix::process::{DumpableBehavior, dumpable_behavior, set_dumpable_behavior};

use self::groups::{
    MOUNT, create_pair, enable_controllers, has_systemd, is_version_2, link, parents, remove_group,
    settle,
};
pub use self::usual::usual_memory_bytes;
use super::plan::{Plan, ResourceLimits};
use super::refusal::unsupported;

/// The folders under [`MOUNT`]: version 2 has one hierarchy, and version 1 one for each controller.
const HIERARCHIES: [&str; 4] = ["", "memory", "cpu", "pids"];

/// The link to each inner group that a sandbox may have, and where programs look for that group.
/// Each mount slows a start, so of the usual caps only that on memory is shown.
pub fn places(folder: &Path, plan: &Plan) -> Vec<(PathBuf, PathBuf)> {
    let shown = if plan.limits.is_some() { &HIERARCHIES[..] } else { &["", "memory"] };
    shown.iter().map(|name| (link(folder, name), Path::new(MOUNT).join(name))).collect()
}

pub fn caps_processes(folder: &Path) -> bool {
    ["", "pids"].iter().any(|name| link(folder, name).join("pids.max").exists())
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
    let parents = if is_scope { vec![("", scope::enter(plan)?)] } else { parents(limits)? };
    let create = |(hierarchy, parent): (&str, PathBuf)| {
        if hierarchy.is_empty() {
            enable_controllers(&parent, limits)?;
        }
        create_pair(folder, hierarchy, &parent.join(&plan.name), limits)
    };
    parents.into_iter().map(create).collect()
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
