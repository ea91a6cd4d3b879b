//! This process's own state: what it inherits, what it hides and how it forks.

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{OwnedFd, RawFd};
use std::panic::{AssertUnwindSafe, catch_unwind};

use rustix::process::{self as sys, DumpableBehavior, Pid, PidfdFlags};
use tokio::io::{Interest, unix::AsyncFd};

use super::signals;

/// Checks that the system has what ending a tree needs, and sheds what this process inherited.
pub fn prepare() -> io::Result<()> {
    close_all_but(None);
    signals::reset();
    sys::pidfd_open(sys::getpid(), PidfdFlags::empty()).map_err(|error| {
        io::Error::other(format!("the runner needs pidfds, from Linux 5.3 or later: {error}"))
    })?;
    // In another PID namespace's /proc, our own number would name a stranger and its children.
    let own_number = std::process::id().to_string();
    if !std::fs::read_link("/proc/self").is_ok_and(|link| link.as_os_str() == &*own_number) {
        return Err(io::Error::other("the runner needs its own PID namespace's /proc mounted"));
    }
    // Keeps the user's other processes out of our memory, and so from the key.
    sys::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    adopt_orphans()
}

/// Makes this process the parent of every descendant that loses its own.
pub(super) fn adopt_orphans() -> io::Result<()> {
    Ok(sys::set_child_subreaper(Some(sys::getpid()))?)
}

/// Removes a variable from the environment, and its value from `/proc/PID/environ`.
pub fn take_secret(name: &str) -> Option<String> {
    let c_name = CString::new(name).ok()?;
    // SAFETY: `main` is called while the process has one thread, so nothing else uses the
    // environment. A value from `getenv` is a writable C string, and is overwritten within its length.
    unsafe {
        let value = std::ptr::NonNull::new(libc::getenv(c_name.as_ptr()))?.as_ptr();
        let secret = CStr::from_ptr(value).to_bytes().to_vec();
        std::env::remove_var(name);
        value.write_bytes(0, secret.len());
        String::from_utf8(secret).ok()
    }
}

/// Runs `child` in a new process, which exits with what it returns. This one must have one thread.
pub fn fork(child: impl FnOnce() -> i32) -> io::Result<Pid> {
    // SAFETY: a process of a runner forks only while it has one thread, so the child inherits no
    // lock that another holds. It leaves by `_exit`, so nothing of the parent's is dropped or flushed twice.
    unsafe {
        match libc::fork() {
            0 => libc::_exit(catch_unwind(AssertUnwindSafe(child)).unwrap_or(101)),
            pid => Pid::from_raw(pid.max(0)).ok_or_else(io::Error::last_os_error),
        }
    }
}

/// Closes every descriptor above stderr except `kept`. Only for a process that has just begun.
pub(super) fn close_all_but(kept: Option<RawFd>) {
    let names = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let open: Vec<RawFd> = names.filter_map(|fd| fd.file_name().to_str()?.parse().ok()).collect();
    for fd in open.into_iter().filter(|fd| *fd > 2 && Some(*fd) != kept) {
        // SAFETY: the descriptor's owner, if any, is in a parent's stack frame that this process
        // never returns to. The listing's own is closed already, which only gives an error.
        unsafe { libc::close(fd) };
    }
}

/// Starts a program that is killed if this process is.
pub fn spawn_tied(command: &mut std::process::Command) -> io::Result<Pid> {
    let tie = || {
        signals::reset();
        Ok(sys::set_parent_process_death_signal(Some(sys::Signal::KILL))?)
    };
    // SAFETY: between the fork and the `exec` it only makes system calls.
    let child = unsafe { std::os::unix::process::CommandExt::pre_exec(command, tie) }.spawn()?;
    Ok(Pid::from_child(&child))
}

/// Lets the async runtime wait on a descriptor.
pub fn pollable(fd: OwnedFd, interest: Interest) -> io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: an `OwnedFd` stays open, and the same, for as long as the `AsyncFd` owns it.
    Ok(unsafe { AsyncFd::register_with_interest(fd, interest) }?)
}
