//! What passes only between a bridge and its runner.

use serde::{Deserialize, Serialize};

use crate::command::CommandStatus;

/// The variable from which a runner takes its lease's key.
pub const KEY_VARIABLE: &str = "EVERMORE_RUNNER_KEY";
/// The header that carries that key.
pub const KEY_HEADER: &str = "evermore-runner-key";
/// The header that names the runner that a request is meant for.
pub const BOOT_HEADER: &str = "evermore-boot-id";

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
}
