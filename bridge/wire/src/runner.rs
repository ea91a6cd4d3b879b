//! What passes only between a bridge and its runner.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::command::{CommandStatus, Exit};
use crate::egress::HostPattern;
use crate::history::Recording;
use crate::ids::Generation;

/// The variable from which a runner takes its lease's key.
pub const KEY_VARIABLE: &str = "EVERMORE_RUNNER_KEY";
/// The header that carries that key.
pub const KEY_HEADER: &str = "evermore-runner-key";
/// The header that names the runner that a request is meant for.
pub const BOOT_HEADER: &str = "evermore-boot-id";
/// The header by which a bridge says which holder a command that is being started belongs to.
pub const HOLDER_HEADER: &str = "evermore-holder";
/// The header that names the port for which a visitor's request is meant. Such a request's path is
/// the visitor's own with [`PREVIEW_PATH`] before it.
pub const PREVIEW_PORT_HEADER: &str = "evermore-preview-port";
pub const PREVIEW_PATH: &str = "/preview";
/// The header that marks a reply to a visitor as the runner's own refusal, and not a server's.
pub const REFUSAL_HEADER: &str = "evermore-refusal";
/// Where a runner listens in the container image. No bridge lets a client reach it as a port.
pub const PORT: u16 = 8420;
/// How long a runner that [lingers](Prepare::lingers) outlasts a TERM. Cloudflare allows 15 minutes.
pub const LINGER_MS: u64 = 14 * 60_000;
/// How long past its idle deadline a lease is spared while its runner gives no answer.
pub const SILENCE_GRACE_MS: u64 = 300_000;

/// The body of `POST /stop`. An empty one stops every command.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Stop {
    /// Spares the commands of every other holder.
    pub holder: Option<u64>,
    /// With `holder`, also spares the commands that belong to no holder.
    pub spare_unowned: bool,
}

/// The reply to `GET /status`. A runner whose status can't be read counts as silent, and its sandbox
/// may then be ended in mid-command. So a field that any released runner lacks has a default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunnerStatus {
    /// Random, and new each time a runner starts.
    pub boot_id: String,
    pub version: String,
    /// The time since a command last ran, or since the start; 0 while one runs.
    pub idle_ms: u64,
    /// The running commands, and the finished detached ones whose output is still kept.
    pub commands: Vec<CommandStatus>,
    /// The CPU time that the sandbox has used since the runner started.
    #[serde(default)]
    pub cpu_ms: u64,
    /// How long ago a runner that lingers was told to stop.
    pub stopping_ms: Option<u64>,
    /// The TCP ports that the sandbox's own processes listen on. Only with the query `ports=true`.
    #[serde(default)]
    pub ports: Vec<u16>,
}

/// The body of `POST /prepare`, which a bridge sends before the first command of a lease that needs
/// it, and again whenever any of this changes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Prepare {
    /// Command ids that the sandbox's files list under this generation never run again. Those of
    /// another, which came with a snapshot or a fork, are forgotten.
    pub generation: Generation,
    /// Write each command's id to the sandbox's files before it starts, since they may outlast it.
    pub journals: bool,
    /// After a TERM, go on serving for [`LINGER_MS`], so that the bridge can save the files.
    pub lingers: bool,
    /// Variables for every later command, in place of those of an earlier `Prepare`.
    pub env: BTreeMap<String, String>,
    pub passage: Option<Passage>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recording: Option<Recording>,
}

/// What a runner does to help its commands out of the sandbox.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Passage {
    /// The certificate that commands must trust, if they have an allow-list, as the runner sees it.
    /// The runner answers `starting` until it is there.
    pub authority_file: Option<String>,
    /// Whether the platform writes that file anew, some time after each start.
    pub renews_authority: bool,
    /// The listed hosts on the loopback of the bridge's machine, which the runner offers at the same
    /// ports on its own.
    pub forwards: Vec<HostPattern>,
}

/// The reply to `POST /prepare`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Prepared {
    /// Every [`Mark`] that the files had when this runner started, which proves that they were restored.
    pub marks: Vec<String>,
}

/// The body of `POST /mark`: write this to the sandbox's files, which are about to be copied. The
/// latest 64 are kept. Commands go on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    pub mark: String,
}

/// The body of `POST /seal`. The runner refuses every later start as `unavailable`, and writes the
/// mark and every command id that it knows to the sandbox's files. If it answers with an error, it
/// is not sealed: `lease_busy` says that a command runs which it was not to stop.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Seal {
    /// Grows with each try. A seal whose number has been [unsealed](Unseal) is refused.
    pub number: u64,
    pub generation: Generation,
    pub mark: String,
    pub stops: Stops,
    /// A line for the stderr of each command that is stopped, to say why.
    pub notice: Option<String>,
}

/// Which running commands a [`Seal`] stops rather than fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Stops {
    Nothing,
    /// Detached commands and connections to ports.
    Background,
    Everything,
}

/// The body of `POST /unseal`: lifts a seal of this number or a lower one, even one yet to arrive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unseal {
    pub number: u64,
}

/// The body of `POST /setup`. The first such request starts the script, with bash where there is one
/// and `sh` elsewhere, under `-e` and `pipefail`. Each waits up to 2 s for its end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Setup {
    pub script: String,
    pub cwd: String,
    pub timeout_ms: u64,
}

/// The reply to `POST /setup`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SetupProgress {
    /// None while it runs.
    pub exit: Option<Exit>,
    /// The last 4 KiB of its output, both streams in the order in which they were written.
    pub tail: String,
}
