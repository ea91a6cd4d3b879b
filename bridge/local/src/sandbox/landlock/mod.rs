//! Confines a runner with no namespaces: Landlock judges its files and signals, seccomp refuses what
//! Landlock can't see, and its keeper answers the calls that neither can judge.

mod attributes;
mod call;
mod confinement;
mod destinations;
mod filters;
mod ruleset;
mod scheduling;
mod sockets;
mod supervisor;
mod terminals;

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

use bridge_runner::{receive_descriptors, send_descriptors};

use attributes::Writable;
pub use confinement::{Confinement, impossible_mount};
use destinations::Destinations;
use filters::Filters;
use ruleset::Abi;
use sockets::Sockets;
use supervisor::Supervisor;

/// Whether this kernel can confine a sandbox. An error is the end of a sentence that says why not.
pub fn check() -> Result<(), String> {
    Abi::of_kernel()?;
    if !filters::can_notify() {
        return Err("this kernel has no seccomp user notification".into());
    }
    Ok(())
}

/// Makes `command` start confined. A `pre_exec` that is added later runs confined too.
pub fn confine(command: &mut Command, confinement: &Confinement) -> io::Result<Pending> {
    let abi = Abi::of_kernel().map_err(io::Error::other)?;
    let ruleset = ruleset::build(confinement, abi)?;
    let filters = Filters::new(abi).map_err(io::Error::other)?;
    let destinations = (!confinement.shares_network).then(|| Destinations::new(&confinement.reach));
    if !confinement.shares_network && !abi.judges_udp() {
        // With no UDP, names are looked up over TCP.
        command.env("RES_OPTIONS", "use-vc");
    }
    let (channel, childs_end) = UnixStream::pair()?;
    let enter = move || {
        // Otherwise `/dev/tty` could be the user's terminal.
        rustix::process::setsid()?;
        // This also keeps root from getting its capabilities back at an `exec`.
        rustix::thread::set_no_new_privs(true)?;
        supervisor::drop_capabilities()?;
        ruleset::enforce(&ruleset)?;
        send_descriptors(&childs_end, &[0], &[filters.install()?.as_fd()]).map(drop)
    };
    // SAFETY: between the fork and the `exec` it only makes system calls.
    unsafe { command.pre_exec(enter) };
    let sockets = Sockets::new(abi, destinations);
    Ok(Pending {
        channel,
        supervisor: Supervisor { sockets, writable: Writable::of(confinement)? },
    })
}

/// A confined command whose calls nobody answers yet.
pub struct Pending {
    channel: UnixStream,
    supervisor: Supervisor,
}

impl Pending {
    /// Once the command is spawned, answers it on a new thread until its last descendant is gone.
    pub fn supervise(self) -> io::Result<()> {
        self.channel.set_nonblocking(true)?;
        let missing = || io::Error::other("the runner did not hand over its seccomp listener");
        let listener = receive_descriptors(&self.channel, &mut [0])?.pop().ok_or_else(missing)?;
        self.supervisor.start(listener)
    }
}
