//! This process itself: its program and its descriptors.

use std::ffi::OsStr;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use rustix::io::{FdFlags, fcntl_setfd};

/// The hidden subcommand that the local bridge starts for each sandbox.
pub const RUNNER: &str = "runner";

/// Where this program is, or where an upgrade has put its replacement.
pub fn program() -> Result<PathBuf> {
    let path = std::env::current_exe().context("this program's own path is not known")?;
    // Linux marks the path of a program whose file has been replaced.
    let replaced = path.as_os_str().as_bytes().strip_suffix(b" (deleted)");
    Ok(replaced.map(|path| OsStr::from_bytes(path).into()).unwrap_or(path))
}

/// Keeps what our caller left open, such as a lock or a pipe, from every program that we start. A
/// bridge or a sandbox would otherwise hold it long after the caller has gone.
pub fn keep_descriptors_from_children() {
    let entries = std::fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    let numbers = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    for number in numbers.filter(|number| *number > 2) {
        // SAFETY: it has just been listed as open, and there is no other thread yet to close it.
        _ = fcntl_setfd(unsafe { BorrowedFd::borrow_raw(number) }, FdFlags::CLOEXEC);
    }
}
