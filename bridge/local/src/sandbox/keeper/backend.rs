//! The one interface between a keeper and whatever its runner runs in.

use std::os::fd::OwnedFd;
use std::path::Path;

use bridge_wire::command::signal_name;
use bridge_wire::error::ErrorBody;
use bridge_wire::lease::StopCause;

use crate::sandbox::plan::Plan;

/// What a runner is started with.
pub struct Start<'a> {
    pub folder: &'a Path,
    pub plan: &'a Plan,
    /// The socket that it listens on. It alone may hold this open, or a dead runner would look slow.
    pub listener: OwnedFd,
    pub stderr: OwnedFd,
    pub key: &'a str,
    /// Its [`Setup`](bridge_runner::setup::Setup), as JSON.
    pub setup: &'a str,
}

pub trait Backend {
    async fn start(&mut self, start: Start<'_>) -> Result<(), ErrorBody>;

    /// Resolves when the runner has stopped by itself.
    async fn stopped(&mut self) -> StopCause;

    /// Ends the runner, whether or not it was started. What the plan records is removed afterwards.
    async fn end(self);
}

/// The meaning of an exit code from bubblewrap or an engine, which give 128 + N for signal N.
/// `was_short_of_memory` says whether the kernel has just killed a process of the sandbox for that.
pub fn cause_of_exit(code: i32, was_short_of_memory: bool) -> StopCause {
    match code {
        137 if was_short_of_memory => StopCause::OutOfMemory,
        129..=192 => StopCause::Signalled { signal: signal_name(code - 128) },
        _ => StopCause::Exited { code },
    }
}
