//! Runs commands inside one sandbox.
//!
//! A runner is three kinds of process, none of which has a second thread when it forks:
//!
//! - the **server** answers HTTP, and holds every command's pipes, input and output, and carries
//!   connections and previews to the sandbox's ports. A thread of its own makes each step of the
//!   workspace's history;
//! - the **nursery**, forked while the server is still small, forks supervisors;
//! - a **supervisor** starts one command at a time and stays until its last descendant is gone.
//!
//! The local bridge also puts a keeper round each runner, outside the sandbox.

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

mod descriptors;
mod lock;
pub mod log;
pub mod log_budget;
pub mod output;
pub mod pipe_size;
mod random;
pub mod stdin;

#[cfg(target_os = "linux")]
mod command;
#[cfg(target_os = "linux")]
mod egress;
#[cfg(target_os = "linux")]
mod entry;
#[cfg(target_os = "linux")]
mod folder;
#[cfg(target_os = "linux")]
mod history;
#[cfg(target_os = "linux")]
mod journal;
#[cfg(target_os = "linux")]
pub mod limits;
#[cfg(target_os = "linux")]
mod login;
#[cfg(target_os = "linux")]
mod ports;
#[cfg(target_os = "linux")]
mod process;
#[cfg(target_os = "linux")]
mod server;
#[cfg(target_os = "linux")]
pub mod setup;
#[cfg(target_os = "linux")]
mod sftp;
#[cfg(target_os = "linux")]
mod user_programs;

pub use descriptors::allow_many_descriptors;
#[cfg(target_os = "linux")]
use entry::run;
pub use lock::lock;
#[cfg(target_os = "linux")]
pub use process::{
    DEFAULT_PATH, fork, handover, pollable, prepare, receive_descriptors, send_descriptors,
    spawn_tied, take_secret, tree,
};
pub use random::random;
#[cfg(target_os = "linux")]
pub use {
    egress::{BROWSER_POLICIES, BROWSER_POLICY, MACHINE_BUNDLE, system_bundle, uplink},
    folder::{NAME as OWN_FOLDER, write as write_for_all},
    login::shell,
    ports::OwnListeners,
};

#[cfg(not(target_os = "linux"))]
fn run(_: Vec<OsString>) -> std::io::Result<()> {
    Err(std::io::Error::other("the runner needs Linux"))
}

/// Runs a runner with these arguments, which don't include the program's name.
///
/// It forks, edits the environment and closes inherited descriptors, so call it first thing, while
/// the process has one thread.
pub fn main(args: impl IntoIterator<Item = OsString>) -> ExitCode {
    exit_code(run(args.into_iter().collect()))
}

/// Prints the error, if there is one.
pub fn exit_code(ran: std::io::Result<()>) -> ExitCode {
    match ran {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // `eprintln!` would panic once the bridge that reads this has gone.
            let _ = writeln!(std::io::stderr(), "error: {error}");
            ExitCode::FAILURE
        }
    }
}
