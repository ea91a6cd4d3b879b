//! What passes only between a bridge and its runner.

use serde::{Deserialize, Serialize};

use crate::command::CommandStatus;

/// The variable from which a runner takes its lease's key.
pub const KEY_VARIABLE: &str = "EVERMORE_RUNNER_KEY";
/// The header that carries that key.
pub const KEY_HEADER: &str = "evermore-runner-key";
/// The header that names the runner that a request is meant for.
pub const BOOT_HEADER: &str = "evermore-boot-id";
/// The header by which a bridge says which holder a command that is being started belongs to.
pub const HOLDER_HEADER: &str = "evermore-holder";
/// How long past its idle deadline a lease is spared while its runner gives no answer.
pub const SILENCE_GRACE_MS: u64 = 300_000;

/// The body of `POST /stop`. An empty one stops every command.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Stop {
    /// Spares the commands of every other holder. A runner from before holders ignores this.
    pub holder: Option<u64>,
    /// With `holder`, also spares the commands that belong to no holder.
    pub spare_unowned: bool,
}

/// The reply to `GET /status`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunnerStatus {
    /// Random, and new each time a runner starts.
    pub boot_id: String,
    pub version: String,
    /// The time since a command last ran, or since the start; 0 while one runs.
    pub idle_ms: u64,
    /// The running commands, and the finished detached ones whose output is still kept.
    pub commands: Vec<CommandStatus>,
    /// Whether it can stop one holder's commands alone.
    #[serde(default)]
    pub knows_holders: bool,
}
