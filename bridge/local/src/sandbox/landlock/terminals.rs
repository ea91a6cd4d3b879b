//! Opens the far end of a sandbox's own terminal for it. Landlock can't tell those in `/dev/pts` from
//! the user's, so it allows none.

use std::os::fd::AsFd;

use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, Result};

use super::call::{Answer, Call, number_in};

/// Answers the request `TIOCGPTPEER`.
pub fn open_peer(call: &Call) -> Result<Answer> {
    let details = format!("/proc/{}/fdinfo/{}", call.thread, call.integer(0));
    let held = || number_in(&details, "tty-index:").ok_or(Errno::NOTTY);
    let index = held()?;
    let asked = OFlags::from_bits_retain(call.integer(2) as u32);
    let flags = asked & (OFlags::RWMODE | OFlags::NONBLOCK) | OFlags::NOCTTY | OFlags::CLOEXEC;
    let peer = rustix::fs::open(format!("/dev/pts/{index}"), flags, Mode::empty())?;
    // Until it was open, the number could have passed to someone else's terminal.
    if held()? != index {
        return Err(Errno::IO);
    }
    call.give(peer.as_fd(), asked.contains(OFlags::CLOEXEC))?;
    Ok(Answer::Elsewhere)
}
