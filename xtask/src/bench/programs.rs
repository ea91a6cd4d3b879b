//! Finding, running and watching the programs that are measured.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

/// A new folder that is in memory, so that no disk is measured.
pub fn in_memory() -> Result<TempDir> {
    tempfile::tempdir_in("/dev/shm").context("can't make a folder in /dev/shm")
}

/// The program by its full path, so that it does not pay for a search of this machine's `PATH`.
pub fn located(program: impl AsRef<OsStr>) -> Result<Command> {
    let program = program.as_ref();
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found =
        std::env::split_paths(&path).map(|folder| folder.join(program)).find(|file| file.is_file());
    let mut command = Command::new(found.with_context(|| format!("can't find {program:?}"))?);
    // Nor for the library folders that cargo adds.
    command.env_remove("LD_LIBRARY_PATH");
    Ok(command)
}

/// Whether a peer's program is installed. If it is not, this says how to get it.
pub fn has(program: &str, package: &str) -> bool {
    let found = located(program).is_ok();
    if !found {
        eprintln!("SKIPPED  the rows that need {program}: run `apt install {package}`");
    }
    found
}

/// Runs a program directly, with its output piped, and demands success.
pub fn direct(command: &mut Command) -> Result<()> {
    printed(command.stdin(Stdio::null())).map(drop)
}

/// What a program that must succeed prints, without the space around it.
pub fn printed(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed: {complaint}");
    Ok(String::from_utf8_lossy(&output.stdout).trim().into())
}

/// A process that runs until this is dropped.
pub struct Running(pub Child);

impl Running {
    /// Starts a program, and waits for its first line.
    pub fn start(command: &mut Command) -> Result<(Self, String)> {
        let mut process = Self(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?);
        let line = BufReader::new(process.0.stdout.as_mut().context("no stdout")?).lines().next();
        Ok((process, line.with_context(|| format!("{command:?} printed nothing"))??))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // It has not been waited for, so the id is still its own.
        _ = kill_process(Pid::from_child(&self.0), Signal::TERM);
        _ = self.0.wait();
    }
}

/// A line of `/proc/ID/status`, such as `VmRSS`, in MiB; none once the process has exited.
pub fn memory_mib(process: &Child, field: &str) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.id())).ok()?;
    let kib = status
        .lines()
        .find_map(|line| line.strip_prefix(field)?.split_whitespace().nth(1)?.parse::<f64>().ok());
    Some(kib? / 1024.0)
}
