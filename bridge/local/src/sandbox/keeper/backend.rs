//! The one interface between a keeper and whatever its runner runs in.

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::time::Duration;

use bridge_wire::command::signal_name;
use bridge_wire::error::ErrorBody;
use bridge_wire::lease::StopCause;

use crate::sandbox::client::Client;
use crate::sandbox::plan::Plan;

/// What a runner is started with.
pub struct Start {
    pub folder: PathBuf,
    pub plan: Plan,
    /// With its arguments. A container has none.
    pub program: Vec<OsString>,
    pub key: String,
    /// Its [`Setup`](bridge_runner::setup::Setup), as JSON.
    pub setup: String,
}

pub trait Backend: Sized {
    /// The runner alone may hold `listener` open, or a dead one would look slow.
    async fn start(start: &Start, listener: OwnedFd, stderr: OwnedFd) -> Result<Self, ErrorBody>;

    /// The far end of the sandbox's network, if its plan gives it a gateway.
    fn take_uplink(&mut self) -> Option<OwnedFd>;

    /// Resolves when the runner has stopped by itself.
    async fn stopped(&mut self, runner: &Client) -> StopCause;

    /// Ends the runner, as a start that fails does too. What the plan records is removed afterwards.
    async fn end(self);
}

/// Whether the victim of a kill for memory that has just been seen was some other process. Only an
/// answer shows that, since on a busy machine a runner's exit can come long after its kill.
pub async fn has_survived(runner: &Client) -> bool {
    // The kernel counts a kill before it sends the signal.
    tokio::time::sleep(Duration::from_secs(1)).await;
    runner.status().await.is_ok()
}

/// The meaning of an exit code from bubblewrap or an engine, which give 128 + N for signal N.
/// `was_short_of_memory` says whether there was a kill for memory that it did not survive.
pub fn cause_of_exit(code: i32, was_short_of_memory: bool) -> StopCause {
    match code {
        137 if was_short_of_memory => StopCause::OutOfMemory,
        129..=192 => StopCause::Signalled { signal: signal_name(code - 128) },
        _ => StopCause::Exited { code },
    }
}
