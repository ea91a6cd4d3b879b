//! Signals as something to wait for, in the processes that have no async runtime.

use std::io;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// The set of all signals, with those that `sigfillset` leaves out for the C library's own use.
pub(super) fn all() -> SigSet {
    // SAFETY: a signal set is a plain array of bits.
    unsafe { std::mem::transmute([u8::MAX; size_of::<SigSet>()]) }
}

/// Undoes what a parent blocked, ignored or handled. SIGPIPE stays ignored, as Rust expects.
pub(super) fn reset() {
    for signal in (1..32).filter(|signal| *signal != libc::SIGPIPE) {
        // SAFETY: the default action runs none of our code.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    let _ = SigSet::empty().thread_set_mask();
}

/// The same for a process that is about to become a command, which expects no signal to be ignored.
pub(super) fn reset_for_command() {
    for signal in [libc::SIGPIPE].into_iter().chain(libc::SIGRTMIN()..=libc::SIGRTMAX()) {
        // SAFETY: the default action runs none of our code.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    reset();
}

/// Blocks every signal, so that a command's `kill $PPID` does nothing, and hears only SIGCHLD.
pub struct Signals(SignalFd);

impl Signals {
    pub fn hear_children() -> io::Result<Self> {
        all().thread_set_mask()?;
        let flags = SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK;
        Ok(Self(SignalFd::with_flags(&Signal::SIGCHLD.into(), flags)?))
    }

    /// Sleeps until a child changes, the server sends something or closes, or the limit is up.
    /// Says whether it was the server.
    pub fn wait(&self, server: &UnixStream, limit: Option<Duration>) -> bool {
        let mut fds = [PollFd::new(&self.0, PollFlags::IN), PollFd::new(server, PollFlags::IN)];
        let _ = poll(&mut fds, limit.and_then(|limit| Timespec::try_from(limit).ok()).as_ref());
        if !fds[0].revents().is_empty() {
            let _ = self.0.read_signal();
        }
        !fds[1].revents().is_empty()
    }
}
