//! A control group from systemd, for a user who may write in none.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::groups::{about, own_group, set, settle};
use crate::sandbox::plan::Plan;

/// Whether this process is in a login session. That keeps the user's systemd running after they log
/// out, and a scope of theirs lasts no longer than it does.
pub fn is_in_session() -> bool {
    let sessions = format!("user-{}.slice", rustix::process::geteuid().as_raw());
    own_group("").is_ok_and(|own| own.parent().is_some_and(|parent| parent.ends_with(sessions)))
}

/// Has systemd put this process in a scope that is ours to divide, and returns the scope's group.
/// The limits are not left to systemd, which says nothing of one that it can't set.
pub fn enter(plan: &Plan) -> io::Result<PathBuf> {
    let unit = format!("{}.scope", plan.name);
    let pid = std::process::id().to_string();
    let mut call = Command::new("busctl");
    call.env("XDG_RUNTIME_DIR", &plan.runtime_folder);
    call.args((!rustix::process::geteuid().is_root()).then_some("--user"));
    call.args(["--timeout=10", "call", "org.freedesktop.systemd1", "/org/freedesktop/systemd1"]);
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
