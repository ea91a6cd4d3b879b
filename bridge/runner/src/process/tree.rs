//! This process's descendants. It adopts orphans, so `setsid` and double forks hide none of them.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{self as sys, Pid, PidfdFlags, Signal, WaitOptions};

/// A process, told apart by its start time from a later one with the same number.
#[derive(Clone, Copy)]
struct Process {
    pid: Pid,
    started: u64,
    /// Its CPU time, and that of the children that it has reaped.
    ticks: u64,
}

/// A process and its parent's number.
fn inspect(pid: Pid) -> Option<(Process, i32)> {
    let stat = std::fs::read(format!("/proc/{}/stat", pid.as_raw_pid())).ok()?;
    // The name before these fields may hold any bytes, brackets among them.
    let after_name = stat.rsplit(|byte| *byte == b')').next()?;
    let mut fields = str::from_utf8(after_name).ok()?.split_ascii_whitespace();
    let parent = fields.nth(1)?.parse().ok()?;
    let times = fields.by_ref().skip(9).take(4);
    let ticks = times.map(|time| time.parse::<u64>().ok()).sum::<Option<u64>>()?;
    Some((Process { pid, started: fields.nth(4)?.parse().ok()?, ticks }, parent))
}

/// Parents come before their children.
fn descendants(spared: impl Fn(Pid) -> bool) -> Vec<Process> {
    let mut children = HashMap::<i32, Vec<Process>>::new();
    let names = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = names.filter_map(|name| Pid::from_raw(name.file_name().to_str()?.parse().ok()?));
    for (process, parent) in pids.filter_map(inspect).filter(|(process, _)| !spared(process.pid)) {
        children.entry(parent).or_default().push(process);
    }
    let mut found = children.remove(&sys::getpid().as_raw_pid()).unwrap_or_default();
    let mut next = 0;
    while let Some(&parent) = found.get(next) {
        found.extend(children.remove(&parent.pid.as_raw_pid()).unwrap_or_default());
        next += 1;
    }
    found
}

/// The CPU time of this process and of every descendant that it has had, in clock ticks.
pub(super) fn cpu_ticks() -> u64 {
    let own = inspect(sys::getpid()).map(|(process, _)| process);
    descendants(|_| false).into_iter().chain(own).map(|process| process.ticks).sum()
}

/// The inodes of the sockets that descendants hold, as far as their descriptors can be read.
pub(crate) fn sockets() -> HashSet<u64> {
    let folders =
        descendants(|_| false).into_iter().map(|it| format!("/proc/{}/fd", it.pid.as_raw_pid()));
    let descriptors = folders.flat_map(std::fs::read_dir).flatten().flatten();
    let inode = |link: &str| link.strip_prefix("socket:[")?.strip_suffix(']')?.parse::<u64>().ok();
    descriptors.filter_map(|fd| inode(fd.path().read_link().ok()?.to_str()?)).collect()
}

/// Signals every descendant, except the `spared` and theirs. Returns whether there were any.
pub fn signal(signals: &[Signal], spared: impl Fn(Pid) -> bool) -> bool {
    signal_each(signals, &descendants(spared))
}

/// Kills as [`signal`] would, but leaves `parent` alive while it kills what is under it.
pub(super) fn kill_around(parent: Option<Pid>, spared: impl Fn(Pid) -> bool) -> bool {
    let mut found = descendants(spared);
    found.retain(|process| Some(process.pid) != parent);
    signal_each(&[Signal::KILL], &found)
}

fn signal_each(signals: &[Signal], found: &[Process]) -> bool {
    for process in found {
        let Ok(pidfd) = sys::pidfd_open(process.pid, PidfdFlags::empty()) else { continue };
        if inspect(process.pid).is_some_and(|(now, _)| now.started == process.started) {
            for signal in signals {
                let _ = sys::pidfd_send_signal(&pidfd, *signal);
            }
        }
    }
    !found.is_empty()
}

/// Collects the children that have ended, with their wait statuses. Returns whether any are left.
pub fn reap(mut ended: impl FnMut(Pid, i32)) -> bool {
    loop {
        match sys::wait(WaitOptions::NOHANG) {
            Ok(Some((pid, status))) => ended(pid, status.as_raw()),
            Err(Errno::CHILD) => return false,
            Ok(None) | Err(_) => return true,
        }
    }
}

/// Kills every descendant, and returns once the kernel says that there is none.
pub fn kill_all() {
    let mut pause = Duration::from_millis(1);
    while reap(|_, _| ()) {
        signal(&[Signal::KILL], |_| false);
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(500));
    }
}
