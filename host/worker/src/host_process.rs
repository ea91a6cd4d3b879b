//! The host's own process, as Linux shows it. The host tells a worker next to nothing of itself.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use host_sandbox::words::now_ms;
use rustix::process::{Pid, getppid};

const MOST_ANCESTORS: usize = 8;

pub struct HostProcess {
    pid: Pid,
    /// Those that it was started with.
    pub variables: BTreeMap<OsString, OsString>,
}

impl HostProcess {
    /// The nearest ancestor that has a home and some variable that we lack, which the launcher
    /// between us has not.
    pub fn find() -> Option<Self> {
        let is_host = |it: &Self| {
            it.variables.contains_key(OsStr::new("HOME"))
                && it.variables.keys().any(|name| std::env::var_os(name).is_none())
        };
        ancestors().take(MOST_ANCESTORS).filter_map(Self::of).find(is_host)
    }

    fn of(pid: Pid) -> Option<Self> {
        let entries = words_in(&file_of(pid, "environ"))?;
        let variables = entries.iter().filter_map(|entry| {
            let mut parts = entry.as_bytes().splitn(2, |byte| *byte == b'=').map(OsStr::from_bytes);
            Some((parts.next()?.into(), parts.next()?.into()))
        });
        Some(Self { pid, variables: variables.collect() })
    }

    /// None if it is empty.
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(OsStr::new(name))?.to_str().filter(|value| !value.is_empty())
    }

    pub fn arguments(&self) -> Vec<OsString> {
        words_in(&file_of(self.pid, "cmdline")).unwrap_or_default()
    }

    /// Where a path that it was given leads.
    pub fn resolve(&self, path: impl AsRef<Path>) -> PathBuf {
        file_of(self.pid, "cwd").read_link().unwrap_or_default().join(path)
    }

    /// In milliseconds since 1970.
    pub fn started_at(&self) -> Option<u64> {
        /// Among the fields after the program's name, which may have spaces.
        const START_FIELD: usize = 19;
        let stat = fs::read_to_string(file_of(self.pid, "stat")).ok()?;
        let ticks: u64 =
            stat.rsplit_once(')')?.1.split_whitespace().nth(START_FIELD)?.parse().ok()?;
        let uptime = fs::read_to_string("/proc/uptime").ok()?;
        let uptime_ms = uptime.split_whitespace().next()?.parse::<f64>().ok()? * 1000.0;
        let after_boot_ms = ticks * 1000 / rustix::param::clock_ticks_per_second();
        (now_ms() + after_boot_ms).checked_sub(uptime_ms as u64)
    }
}

/// This process's parent first.
pub fn ancestors() -> impl Iterator<Item = Pid> {
    std::iter::successors(getppid(), |pid| parent_of(*pid))
}

pub fn parent_of(pid: Pid) -> Option<Pid> {
    let status = fs::read_to_string(file_of(pid, "status")).ok()?;
    Pid::from_raw(status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().parse().ok()?)
}

pub fn file_of(pid: Pid, name: &str) -> PathBuf {
    Path::new("/proc").join(pid.as_raw_nonzero().to_string()).join(name)
}

fn words_in(file: &Path) -> Option<Vec<OsString>> {
    let bytes = fs::read(file).ok()?;
    Some(bytes.split(|byte| *byte == 0).map(|word| OsStr::from_bytes(word).into()).collect())
}
