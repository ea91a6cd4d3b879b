//! Ending the runs of `acp` agents that were under way when an earlier worker died.
//!
//! Their polls failed, after which the host drops its connection to its own proxy process, and waits
//! for ever for that process to speak or exit. No call can reach it. Once it has gone, the host
//! fails the run and copies the work back.

use std::fs::{self, File};
use std::io::Write;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::time::Duration;

use rustix::process::{self as sys, Pid, PidfdFlags, PidfdGetfdFlags, Signal};

use super::session::failure;
use crate::host_process::{ancestors, file_of, parent_of};

pub const REASON: &str = "the plugin's worker process died in mid-run, and was started again";

const PROXY_SCRIPT: &str = "-process-session-proxy.mjs";
/// A proxy that has just been started has yet to connect.
const SETTLING: Duration = Duration::from_secs(3);
/// The host numbers a session's requests from 0, and its prompt is among the first few.
const LIKELY_REQUESTS: u64 = 12;

/// Gives how many it has ended. It looks only at the children of the processes that started this
/// one, of which the host is one.
pub async fn end_stranded_proxies() -> usize {
    let ancestors = Vec::from_iter(ancestors());
    let is_stranded = |pid: Pid| {
        parent_of(pid).is_some_and(|parent| ancestors.contains(&parent))
            && is_cut_off(pid) == Some(true)
    };
    let names = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = names.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?));
    let open = |pid| Some((pid, sys::pidfd_open(pid, PidfdFlags::empty()).ok()?));
    let found = Vec::from_iter(pids.filter(|pid| is_stranded(*pid)).filter_map(open));
    if !found.is_empty() {
        tokio::time::sleep(SETTLING).await;
    }
    found.iter().filter(|(pid, process)| is_stranded(*pid) && end(process)).count()
}

fn end(proxy: &OwnedFd) -> bool {
    // Where the kernel refuses this, the run's error says only that the agent disconnected.
    if let Ok(stdout) = sys::pidfd_getfd(proxy, 1, PidfdGetfdFlags::empty()) {
        let answers = String::from_iter((0..LIKELY_REQUESTS).map(|id| failure(id, REASON)));
        _ = File::from(stdout).write_all(answers.as_bytes());
    }
    sys::pidfd_send_signal(proxy, Signal::TERM).is_ok()
}

/// Whether a proxy has lost its one TCP connection; none for any other process.
fn is_cut_off(pid: Pid) -> Option<bool> {
    let argv = fs::read_to_string(file_of(pid, "cmdline")).ok()?;
    argv.split('\0').nth(1).filter(|script| script.ends_with(PROXY_SCRIPT))?;
    let connections = fs::read_to_string(file_of(pid, "net/tcp")).ok()?;
    let inodes = connections.lines().filter_map(|line| line.split_ascii_whitespace().nth(9));
    let sockets: Vec<PathBuf> = inodes.map(|inode| format!("socket:[{inode}]").into()).collect();
    let descriptors = fs::read_dir(file_of(pid, "fd")).ok()?.flatten();
    Some(!descriptors.flat_map(|it| it.path().read_link()).any(|it| sockets.contains(&it)))
}
