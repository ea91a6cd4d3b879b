//! The process that forks supervisors, so that the server, which grows, doesn't have to.

use std::collections::HashSet;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustix::process::{Pid, Resource, Rlimit, Signal, setrlimit};

use super::own::{adopt_orphans, close_all_but, fork};
use super::signals::Signals;
use super::{link, supervisor, tree};

/// Forks a nursery. Each socket that is sent on the one returned gets a supervisor, whose commands
/// may open as many `files` as the runner could when it began.
pub fn start(files: Rlimit) -> io::Result<(UnixStream, Pid)> {
    let (ours, theirs) = UnixStream::pair()?;
    let pid = fork(|| {
        close_all_but(Some(theirs.as_raw_fd()));
        let _ = setrlimit(Resource::Nofile, files);
        serve(&theirs).is_err().into()
    })?;
    Ok((ours, pid))
}

fn serve(server: &UnixStream) -> io::Result<()> {
    let signals = Signals::hear_children()?;
    adopt_orphans()?;
    let mut supervisors = HashSet::new();
    let mut strays = false;
    loop {
        let pause = strays.then_some(Duration::from_millis(50));
        let has_order = signals.wait(server, pause);
        // What a killed supervisor was watching comes to us, and nothing would enforce its deadline.
        tree::reap(|pid, status| strays |= supervisors.remove(&pid) && status != 0);
        strays = strays && tree::signal(&[Signal::KILL], |pid| supervisors.contains(&pid));
        if !has_order {
            continue;
        }
        for socket in link::receive(server, &mut [0])? {
            // A failed fork closes the socket, which is how the server hears of it.
            supervisors.extend(fork(|| {
                close_all_but(Some(socket.as_raw_fd()));
                supervisor::run(&socket.into()).is_err().into()
            }));
        }
    }
}
