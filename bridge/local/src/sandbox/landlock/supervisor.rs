//! The keeper's thread that answers a sandbox's calls. If it ends, they all fail.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Arc, mpsc};
use std::thread;

use nix::sys::signal::SigSet;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, Result};
use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities};

use super::attributes::{self, Writable};
use super::call::{Answer, Call};
use super::sockets::{SWEEP_INTERVAL, Sockets};
use super::{scheduling, terminals};

pub struct Supervisor {
    pub sockets: Sockets,
    pub writable: Writable,
}

impl Supervisor {
    pub fn start(self, listener: OwnedFd) -> io::Result<()> {
        let (report, readiness) = mpsc::channel();
        thread::Builder::new().name("supervisor".into()).spawn(move || {
            // It acts for the sandbox, so it has no more privilege. And a signal would interrupt it
            // halfway through an answer.
            let ready = drop_capabilities().and_then(|()| Ok(SigSet::all().thread_block()?));
            let is_ready = ready.is_ok();
            if report.send(ready).is_ok() && is_ready {
                self.serve(&Arc::new(listener));
            }
        })?;
        readiness.recv().map_err(io::Error::other)?
    }

    fn serve(mut self, listener: &Arc<OwnedFd>) {
        let interval = Timespec::try_from(SWEEP_INTERVAL).ok();
        loop {
            let mut watched = [PollFd::new(listener, PollFlags::IN)];
            let limit = interval.as_ref().filter(|_| self.sockets.holds_any());
            if poll(&mut watched, limit).is_err_and(|error| error != Errno::INTR) {
                return;
            }
            let events = watched[0].revents();
            if events.contains(PollFlags::IN) {
                // It fails if the caller has been interrupted meanwhile.
                if let Ok(call) = Call::receive(listener) {
                    call.answer(self.judge(&call));
                }
            } else if events.contains(PollFlags::HUP) {
                return;
            }
            self.sockets.sweep_if_due();
        }
    }

    fn judge(&mut self, call: &Call) -> Result<Answer> {
        match call.number {
            libc::SYS_socket => self.sockets.create(call),
            libc::SYS_bind => Ok(self.sockets.bind()),
            libc::SYS_listen => Ok(self.sockets.listen(call)),
            libc::SYS_connect => self.sockets.connect(call),
            libc::SYS_ioctl => terminals::open_peer(call),
            number if attributes::CALLS.contains(&number) => self.writable.change(call),
            _ => scheduling::judge(call),
        }
    }
}

/// Takes every capability from this thread alone.
pub fn drop_capabilities() -> io::Result<()> {
    let none = CapabilitySet::empty();
    let sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
    Ok(set_capabilities(None, sets)?)
}
