//! Signals as something to wait for, in the processes that have no async runtime.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// The set of all signals, with those that `sigfillset` leaves out for the C library's own use.
pub(super) fn all() -> libc::sigset_t {
    // SAFETY: a signal set is a plain array of bits.
    unsafe { std::mem::transmute([u8::MAX; size_of::<libc::sigset_t>()]) }
}

pub(super) fn set_of(signals: &[i32]) -> libc::sigset_t {
    // SAFETY: all zeroes is the empty set, and `sigaddset` writes only within it.
    unsafe {
        let mut set = std::mem::zeroed();
        for signal in signals {
            libc::sigaddset(&mut set, *signal);
        }
        set
    }
}

fn block_only(set: &libc::sigset_t) {
    // SAFETY: the set is valid, and the old mask is not asked for.
    unsafe { libc::sigprocmask(libc::SIG_SETMASK, set, std::ptr::null_mut()) };
}

/// Undoes what a parent blocked, ignored or handled. SIGPIPE stays ignored, as Rust expects.
pub(super) fn reset() {
    for signal in (1..32).filter(|signal| *signal != libc::SIGPIPE) {
        // SAFETY: the default action runs none of our code.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    block_only(&set_of(&[]));
}

/// Blocks every signal, so that a command's `kill $PPID` does nothing, and hears only some.
pub struct Signals(OwnedFd);

impl Signals {
    pub fn hear(signals: &[i32]) -> io::Result<Self> {
        block_only(&all());
        // SAFETY: the set is valid, and a result other than -1 is a new descriptor of our own.
        unsafe {
            match libc::signalfd(-1, &set_of(signals), libc::SFD_CLOEXEC | libc::SFD_NONBLOCK) {
                -1 => Err(io::Error::last_os_error()),
                fd => Ok(Self(OwnedFd::from_raw_fd(fd))),
            }
        }
    }

    /// Sleeps until a signal that is heard, an event on `watched`, or the limit. Says whether
    /// `watched` is ready, or its other end has closed.
    pub fn wait(&self, watched: Option<(BorrowedFd, PollFlags)>, limit: Option<Duration>) -> bool {
        let (fd, events) = watched.unwrap_or((self.0.as_fd(), PollFlags::empty()));
        let mut fds = [PollFd::new(&self.0, PollFlags::IN), PollFd::new(&fd, events)];
        let _ = poll(&mut fds, limit.and_then(|limit| Timespec::try_from(limit).ok()).as_ref());
        if !fds[0].revents().is_empty() {
            const RECORD: usize = size_of::<libc::signalfd_siginfo>();
            let mut records = [0; 4 * RECORD];
            let _ = rustix::io::read(&self.0, &mut records);
        }
        !fds[1].revents().is_empty()
    }
}
