//! Messages about leases and about the bridge itself.

use serde::{Deserialize, Serialize};

pub use crate::capability;
use crate::command::CommandStatus;
use crate::ids::{Generation, LeaseId};
use crate::spec::Spec;

/// What a bridge is and what it can do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BridgeInfo {
    /// `local` or `cloudflare`.
    pub kind: String,
    pub version: String,
    /// `container`, `bubblewrap` or `none`.
    pub isolation: String,
    pub capabilities: Vec<String>,
    pub limits: Limits,
}

/// The operator's limits on spending. A bridge takes them from `MAX_LEASES`, `MAX_IDLE`,
/// `LEASE_HOLD` and `MAX_LIFETIME`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    /// How many leases may be live at once.
    pub max_leases: u32,
    /// How long a lease that nobody holds may sit idle.
    pub max_idle_ms: u64,
    /// How long a held lease lasts without a renewal.
    pub hold_ms: u64,
    /// How long a lease may live in all, held or not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_lifetime_ms: Option<u64>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_leases: 50,
            max_idle_ms: 24 * 3_600_000,
            hold_ms: 15 * 60_000,
            max_lifetime_ms: None,
        }
    }
}

/// The reply to `GET /health`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Health {
    pub bridge: BridgeInfo,
    pub live_leases: u32,
}

/// Whom a lease is for. Only shown, never trusted; a bridge keeps 200 characters of each.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Owner {
    /// The software that acquired it; `0.1` for a client of the 0.1 routes.
    pub client: Option<String>,
    pub company_id: Option<String>,
    pub environment_id: Option<String>,
    pub run_id: Option<String>,
    pub issue_id: Option<String>,
    pub agent_id: Option<String>,
}

/// The body of `PUT /leases/ID`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Acquire {
    /// The generation, if this request creates the lease.
    pub generation: Generation,
    #[serde(default)]
    pub owner: Owner,
    /// The workspace, an absolute path.
    pub cwd: String,
    /// Whether a later acquire may join it.
    pub reusable: bool,
    /// Whether the client will renew it.
    pub held: bool,
    pub keep_alive: bool,
    pub sleep_after_ms: u64,
    /// A hard end; one in the past is refused.
    #[serde(default)]
    pub expires_at: Option<u64>,
    /// Cloudflare's name for the container's size. The local bridge only records it.
    #[serde(default)]
    pub instance_type: Option<String>,
    pub internet: bool,
    #[serde(default)]
    pub spec: Spec,
    /// What a person calls the lease. Only shown.
    #[serde(default)]
    pub name: Option<String>,
    /// The client knows about holders. Its acquire leaves other runs' holds as they are, and gets
    /// `lease_busy` rather than replace a sandbox of another kind that a run still holds.
    #[serde(default)]
    pub spare_holders: bool,
}

/// The body of `POST …/resume`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Resume {
    /// Whether the client will renew it. False leaves a hold as it is.
    pub held: bool,
    /// Random, and the same for every repeat of one resume, so that it makes one holder.
    #[serde(default)]
    pub key: Option<Generation>,
}

/// The body of `POST …/keep`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Keep {
    pub stop_commands: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum LeaseState {
    Starting,
    Running,
    /// Its end is decided and not yet confirmed. It takes no more commands.
    Ending,
    Ended,
}

/// A bridge's record of a lease, as clients see it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Lease {
    pub id: LeaseId,
    pub generation: Generation,
    /// How many times it has been joined or resumed.
    pub turn: u64,
    /// In the reply to an acquire or a resume, the holder that it made. In the reply to a renewal,
    /// the holder whose hold that was.
    #[serde(default)]
    pub holder: Option<u64>,
    /// The runs that use it now.
    #[serde(default)]
    pub holders: Vec<Holder>,
    pub state: LeaseState,
    /// `destroyed`, `expired`, `abandoned`, `idle`, `lost` or `failed`.
    #[serde(default)]
    pub end_reason: Option<String>,
    /// What is known beyond `end_reason`, for a person: "the runner was killed by SIGKILL".
    #[serde(default)]
    pub end_cause: Option<String>,
    #[serde(default)]
    pub name: Option<String>,
    #[serde(default)]
    pub instance_type: Option<String>,
    /// With its network filled in. Absent from a bridge from before specs.
    #[serde(default)]
    pub spec: Option<Spec>,
    pub owner: Owner,
    /// The workspace, as commands see it.
    pub remote_cwd: String,
    pub reusable: bool,
    pub keep_alive: bool,
    pub created_at: u64,
    pub last_active_at: u64,
    #[serde(default)]
    pub held_until: Option<u64>,
    #[serde(default)]
    pub expires_at: Option<u64>,
    /// When it ends if nothing more happens; none once it has.
    #[serde(default)]
    pub deadline: Option<u64>,
    /// The bridge's clock when it answered.
    pub now: u64,
    pub bridge: BridgeInfo,
    /// Filled in only by `GET /leases/ID`.
    #[serde(default)]
    pub commands: Vec<CommandStatus>,
    /// The latest things that happened to it, oldest first. Filled in only by `GET /leases/ID`.
    #[serde(default)]
    pub events: Vec<Event>,
}

/// One run's use of a lease.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Holder {
    /// The lease's turn when the run took it up.
    pub id: u64,
    pub run_id: Option<String>,
    pub held_until: Option<u64>,
}

/// Something that happened to a lease.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    pub at: u64,
    /// A word for programs, such as `started` or `released`.
    pub kind: String,
    /// A sentence for a person. It holds no secret.
    pub message: String,
}

/// Why a sandbox stopped, as far as whatever ran it can tell.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum StopCause {
    /// The runner exited by itself.
    Exited {
        code: i32,
    },
    /// The runner was killed by a signal, such as `SIGKILL`.
    Signalled {
        signal: String,
    },
    OutOfMemory,
    /// What was round the runner ended it, or failed. `message` is a whole clause.
    Platform {
        message: String,
    },
    Unknown,
}

/// The reply to `GET /leases`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LeasePage {
    pub leases: Vec<Lease>,
    /// The `after` for the next page, if there is one.
    #[serde(default)]
    pub next: Option<LeaseId>,
}

/// The reply to `DELETE /leases/ID/GEN`: this generation has no sandbox, unless it is `deferred`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ended {
    pub id: LeaseId,
    pub generation: Generation,
    /// Other runs hold the lease, which ends when the last has left. Only the commands of the
    /// request's `holder` have ended. Never true for a request that names no holder.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub deferred: bool,
}
