//! Messages about leases and about the bridge itself.

use serde::{Deserialize, Serialize};

use crate::command::CommandStatus;
use crate::ids::{Generation, LeaseId};

/// Names in [`BridgeInfo::capabilities`].
pub mod capability {
    /// Commands can have a terminal.
    pub const TERMINAL: &str = "terminal";
    /// The runner has the `transfer` tool.
    pub const TRANSFER: &str = "transfer";
    /// A sandbox can be started without internet access.
    pub const CLOSED_NETWORK: &str = "closed-network";
}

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

/// The operator's limits on spending. A bridge takes them from `MAX_LEASES`, `MAX_IDLE` and
/// `LEASE_HOLD`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    /// How many leases may be live at once.
    pub max_leases: u32,
    /// How long a lease that nobody holds may sit idle.
    pub max_idle_ms: u64,
    /// How long a held lease lasts without a renewal.
    pub hold_ms: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_leases: 50, max_idle_ms: 24 * 3_600_000, hold_ms: 15 * 60_000 }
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
}

/// The body of `POST …/resume`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Resume {
    /// Whether the client will renew it. False leaves a hold as it is.
    pub held: bool,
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
    pub state: LeaseState,
    /// `destroyed`, `expired`, `abandoned`, `idle`, `lost` or `failed`.
    #[serde(default)]
    pub end_reason: Option<String>,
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

/// The reply to `DELETE /leases/ID/GEN`: this generation has no sandbox.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ended {
    pub id: LeaseId,
    pub generation: Generation,
}
