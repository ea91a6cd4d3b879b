//! Messages about the history of a lease's workspace.
//!
//! A *step* is the workspace at one moment. Steps come in *chains*, each of which begins with a whole
//! workspace, so that it can be read and dropped apart from the others. A bridge keeps three logs for
//! each chain, writes one of them, and reads none.

use serde::{Deserialize, Serialize};

use crate::command::Exit;
use crate::ids::{Generation, LeaseId};

/// How long a history outlasts a lease whose owner did not end it.
pub const KEPT_MS: u64 = 14 * 24 * 3_600_000;
pub const MOST_STEPS_A_CHAIN: u64 = 1_000;
/// The most of a log that one request reads.
pub const MOST_READ_BYTES: u64 = 4 << 20;
/// The route of a runner that takes a [`Collect`].
pub const COLLECT_PATH: &str = "/history/collect";
/// How long a runner holds a [`Collect`] while it has nothing to say.
pub const COLLECT_MS: u64 = 25_000;
/// The `$0` of a script that only starts the command in its arguments. A step names that command.
pub const STARTING_SCRIPT: &str = "host-harness-exec";
/// A shorter value is too likely to be in a command by chance.
const SHORTEST_HIDDEN: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub enum Log {
    /// A line for each [`Step`].
    Steps,
    Listings,
    Contents,
}

impl Log {
    pub const ALL: [Self; 3] = [Self::Steps, Self::Listings, Self::Contents];

    pub fn name(self) -> &'static str {
        match self {
            Self::Steps => "steps",
            Self::Listings => "listings",
            Self::Contents => "contents",
        }
    }
}

/// Why a step was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Cause {
    /// A sandbox started with these files.
    Start,
    /// A command ended.
    Command,
    /// A command was still running.
    Running,
    /// No command was, but one may have left a process.
    Background,
    /// A sync, a copy or an SFTP session ended.
    Transfer,
    Undo,
}

/// What a runner says of a step. Code in the sandbox can forge it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Account {
    pub cause: Cause,
    /// The program and its arguments, as a shell would take them.
    pub command: Option<String>,
    pub exit: Option<Exit>,
    /// How many paths changed, and the first few of them.
    pub files: u64,
    pub paths: Vec<String>,
}

/// One line of a chain's [`Log::Steps`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    /// It grows by one with each step under a lease's id.
    pub id: u64,
    pub at: u64,
    /// The lease whose step it is, and its workspace as commands saw it.
    pub generation: Generation,
    pub remote_cwd: String,
    /// Whether that lease had no step before it.
    pub is_first: bool,
    pub account: Account,
    /// Those that the sandbox has reached since the step before, as far as the bridge sees that.
    pub hosts: Vec<String>,
    /// What it added to the logs.
    pub bytes: u64,
    pub chain: u64,
    /// The lengths of the chain's other two logs, with this step in them.
    pub listing_end: u64,
    pub content_end: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Chain {
    /// The id of its first step, which also names it.
    pub id: u64,
    pub generation: Generation,
    pub steps: u64,
    /// The length of each log, in the order of [`Log::ALL`].
    pub lengths: [u64; 3],
    /// Set once it has outlasted its sandbox.
    pub kept_until: Option<u64>,
}

impl Chain {
    pub fn length(&self, log: Log) -> u64 {
        self.lengths[log as usize]
    }

    pub fn bytes(&self) -> u64 {
        self.lengths.iter().sum()
    }
}

/// The reply to `GET /leases/ID/history`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Chains {
    /// Oldest first.
    pub chains: Vec<Chain>,
    /// Why the last step may not be the workspace as it is now.
    pub trouble: Option<String>,
    /// The bridge's clock when it answered.
    pub now: u64,
}

/// What a lease's record says of its history.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    /// Whether steps are made.
    pub is_on: bool,
    pub steps: u64,
    pub bytes: u64,
    pub most_bytes: u64,
    pub trouble: Option<String>,
    pub kept: Option<Kept>,
}

/// The last step of the latest sandbox that went with work which its owner may lack.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Kept {
    pub generation: Generation,
    pub step: u64,
    pub until: u64,
}

impl Kept {
    /// The command that brings the work of lease `id` back, as a clause for a person.
    pub fn how_to_get(&self, id: &LeaseId) -> String {
        format!("`{}` brings its work back", self.command(id))
    }

    pub fn command(&self, id: &LeaseId) -> String {
        format!("host-harness recover {id} --at {}", self.step)
    }
}

/// The part of a [`Prepare`](crate::runner::Prepare) that has a runner make steps.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Recording {
    /// As it was asked for.
    pub workspace: String,
    /// Where the sandbox has folders of its bridge's machine.
    pub mounts: Vec<String>,
    pub most_bytes: u64,
}

/// Names a step among those that a runner has made.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub boot: String,
    pub number: u64,
}

impl Position {
    pub fn has_reached(&self, other: &Self) -> bool {
        self.boot == other.boot && self.number >= other.number
    }
}

/// The body of `POST /history/collect`. The runner forgets the step that is `stored`, and answers
/// once it has another, or its trouble has changed, or after [`COLLECT_MS`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Collect {
    pub stored: Option<Position>,
}

/// The reply to that.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Collected {
    pub offer: Option<Offer>,
    /// Why the last try at a step failed, if it did.
    pub trouble: Option<String>,
}

/// A step that waits in a runner. `GET /history/NUMBER/LOG` gives its part of each of two logs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Offer {
    pub position: Position,
    /// The step before it in its chain; none if it begins one.
    pub follows: Option<Position>,
    pub age_ms: u64,
    pub account: Account,
    pub listing_bytes: u64,
    pub content_bytes: u64,
}

/// The body of `POST /history/flush`, which makes a step now if anything has changed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Flush {
    /// The sandbox is about to stop, so the runner looks at every file.
    pub is_last: bool,
}

/// The reply to that.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Flushed {
    /// The latest step that is yet to be collected.
    pub waiting: Option<Position>,
    pub trouble: Option<String>,
}

/// `text` with the name of each of these variables in place of its value.
pub fn without_values<'a>(
    text: &str,
    variables: impl IntoIterator<Item = (&'a String, &'a String)>,
) -> String {
    let mut hidden =
        Vec::from_iter(variables.into_iter().filter(|it| it.1.len() >= SHORTEST_HIDDEN));
    // One value may be part of another.
    hidden.sort_by_key(|(_, value)| std::cmp::Reverse(value.len()));
    hidden
        .into_iter()
        .fold(text.into(), |text, (name, value)| text.replace(value.as_str(), &format!("${name}")))
}
