//! This process's descendants. It adopts orphans, so `setsid` and double forks hide none of them.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{self as sys, Pid, PidfdFlags, Signal, WaitOptions};

/// A process, told apart by its start time from a later one with the same number.
#[derive(Clone, Copy)]
pub struct Process {
    pub pid: Pid,
    pub started: u64,
    parent: i32,
    /// Its CPU time, and that of the children that it has reaped.
    ticks: u64,
}

impl Process {
    /// Says whether the signal was sent.
    pub fn signal(&self, signal: Signal) -> bool {
        let Ok(pidfd) = sys::pidfd_open(self.pid, PidfdFlags::empty()) else { return false };
        inspect(self.pid).is_some_and(|now| now.started == self.started)
            && sys::pidfd_send_signal(&pidfd, signal).is_ok()
    }

    /// The state of each of its threads, as the letter that `ps` shows.
    pub fn states(&self) -> impl Iterator<Item = char> {
        let threads = std::fs::read_dir(format!("/proc/{}/task", self.pid.as_raw_pid()));
        let threads = threads.into_iter().flatten().flatten();
        threads.filter_map(|thread| read_stat(thread.path().join("stat"))?.chars().next())
    }
}

/// The fields after the name, which may hold any bytes, brackets among them.
fn read_stat(path: impl AsRef<Path>) -> Option<String> {
    let stat = std::fs::read(path).ok()?;
    let after_name = stat.rsplit(|byte| *byte == b')').next()?;
    Some(str::from_utf8(after_name).ok()?.trim_start().into())
}

fn inspect(pid: Pid) -> Option<Process> {
    let stat = read_stat(format!("/proc/{}/stat", pid.as_raw_pid()))?;
    let mut fields = stat.split_ascii_whitespace();
    let parent = fields.nth(1)?.parse().ok()?;
    let times = fields.by_ref().skip(9).take(4);
    let ticks = times.map(|time| time.parse::<u64>().ok()).sum::<Option<u64>>()?;
    Some(Process { pid, started: fields.nth(4)?.parse().ok()?, parent, ticks })
}

/// The children of `root`, then theirs, and so on, except the `spared` and their descendants.
pub fn levels(root: Pid, spared: impl Fn(Pid) -> bool) -> Vec<Vec<Process>> {
    let mut children = HashMap::<i32, Vec<Process>>::new();
    let names = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = names.filter_map(|name| Pid::from_raw(name.file_name().to_str()?.parse().ok()?));
    for process in pids.filter_map(inspect).filter(|process| !spared(process.pid)) {
        children.entry(process.parent).or_default().push(process);
    }
    let levels = std::iter::successors(children.remove(&root.as_raw_pid()), |parents| {
        let below = parents.iter().filter_map(|parent| children.remove(&parent.pid.as_raw_pid()));
        Some(below.flatten().collect::<Vec<_>>()).filter(|level| !level.is_empty())
    });
    levels.collect()
}

/// Parents come before their children.
fn descendants(spared: impl Fn(Pid) -> bool) -> Vec<Process> {
    levels(sys::getpid(), spared).concat()
}

/// The CPU time of this process and of every descendant that it has had, in clock ticks.
pub(super) fn cpu_ticks() -> u64 {
    let own = inspect(sys::getpid());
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
        signals.iter().for_each(|signal| _ = process.signal(*signal));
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
