//! Messages about leases and about the bridge itself.

use serde::{Deserialize, Serialize};

use crate::command::CommandStatus;
use crate::history::{Kept, Summary};
use crate::ids::{Generation, LeaseId};
pub use crate::isolation::Isolation;
use crate::preview::{Expose, Preview};
use crate::spec::Spec;
use crate::usage::Spending;

/// What a bridge is and what it can do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BridgeInfo {
    /// `local` or `cloudflare`.
    pub kind: String,
    pub version: String,
    pub isolation: Isolation,
    /// What its operator should know of that isolation, as a clause.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caveat: Option<String>,
    /// Those that it has beyond the [common](crate::capability::COMMON) ones.
    pub capabilities: Vec<String>,
    pub limits: Limits,
}

/// The operator's limits on spending. A bridge takes them from `MAX_LEASES`, `MAX_IDLE`,
/// `LEASE_HOLD`, `MAX_LIFETIME`, `MAX_SLEEPERS`, `MAX_SLEEP`, `MAX_DAILY_COST_USD` and
/// `MAX_HISTORY_MIB`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    /// How many leases may have a sandbox at once.
    pub max_leases: u32,
    /// How long a lease that nobody holds may sit idle.
    pub max_idle_ms: u64,
    /// How long a held lease lasts without a renewal.
    pub hold_ms: u64,
    /// How long a lease may live in all, held or not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_lifetime_ms: Option<u64>,
    /// With this many leases asleep, a request to sleep is refused unless it is forced. A lease that
    /// would otherwise end still sleeps.
    pub max_sleepers: u32,
    /// How long a lease may sleep before it ends. Without this, sleepers never expire.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_sleep_ms: Option<u64>,
    /// Once a day's sandboxes have cost this much, no more start until the next day, in UTC.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_daily_nano_usd: Option<u64>,
    /// The most that the history of one lease takes.
    #[serde(default = "usual_history_bytes")]
    pub max_history_bytes: u64,
}

fn usual_history_bytes() -> u64 {
    2 << 30
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_leases: 50,
            max_idle_ms: 24 * 3_600_000,
            hold_ms: 15 * 60_000,
            max_lifetime_ms: None,
            max_sleepers: 500,
            max_sleep_ms: Some(14 * 24 * 3_600_000),
            max_daily_nano_usd: None,
            max_history_bytes: usual_history_bytes(),
        }
    }
}

/// The reply to `GET /health`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Health {
    pub bridge: BridgeInfo,
    pub live_leases: u32,
    /// None unless it serves TLS by itself, as a local bridge does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub certificate: Option<crate::ingress::Certificate>,
}

/// Whom a lease is for. A bridge keeps 200 characters of each. It looks snapshots up under the
/// company, and only shows the rest.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS), ts(optional_fields = nullable))]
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
    /// What a person calls the lease. Only shown.
    pub name: Option<String>,
    /// The workspace, an absolute path.
    pub cwd: String,
    /// Previews that last as long as runs go on using the lease. Commands get each one's URL as
    /// `EVERMORE_PREVIEW_URL_<PORT>`.
    #[serde(default)]
    pub previews: Vec<Expose>,
    #[serde(flatten)]
    pub keeping: Keeping,
    #[serde(default)]
    pub spec: Spec,
}

/// How long a lease is kept, and for whom.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Keeping {
    /// Whether a later acquire may join it.
    pub reusable: bool,
    /// Whether the client will renew it.
    pub held: bool,
    pub keep_alive: bool,
    pub sleep_after_ms: u64,
    /// Once idle for `sleep_after_ms` it sleeps rather than ends, held or not.
    #[serde(default)]
    pub sleeps: bool,
    #[serde(default)]
    pub saving: Saving,
    /// Whether each step of its workspace is recorded.
    #[serde(default)]
    pub has_history: bool,
    /// A hard end; one in the past is refused.
    pub expires_at: Option<u64>,
    /// The most that this run may cost.
    pub budget_nano_usd: Option<u64>,
}

/// Whether a lease sleeps, with its files, where it would otherwise end without its owner asking.
/// A hard expiry ends it whatever this says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Saving {
    /// It holds nobody's work.
    Never,
    /// Plain idling ends it, and nothing else does.
    UnlessIdle,
    #[default]
    Always,
}

/// The body of `POST …/resume`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Resume {
    /// Whether the client will renew it. False leaves a hold as it is.
    pub held: bool,
    /// Random, and the same for every repeat of one resume, so that it makes one holder.
    pub key: Option<Generation>,
    /// The most that the resuming run may cost. Without one, the lease's budget stays as it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub budget_nano_usd: Option<u64>,
}

/// The body of `POST …/keep`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Keep {
    pub stop_commands: bool,
    /// If no other run is at work, put the lease to sleep, as is done anyway for one that `sleeps`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub sleep: bool,
    /// For a release of every holder: the ones that its client has seen. If the lease has any other,
    /// the answer is `lease_busy`, so that a request which arrives late can't end a later run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seen_holders: Option<Vec<u64>>,
}

/// The body of `POST …/sleep`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sleep {
    /// Also stop commands that someone is waiting for. Detached ones are always stopped.
    #[serde(default)]
    pub force: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum LeaseState {
    Starting,
    Running,
    /// It has saved files and no sandbox. A command wakes it.
    Asleep,
    /// Its end is decided and not yet confirmed. It takes no more commands.
    Ending,
    Ended,
}

/// Why a lease ended. It prints as a clause for a person.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "camelCase")]
pub enum EndReason {
    #[error("it was destroyed")]
    Destroyed,
    #[error("it expired")]
    Expired,
    #[error("its holder stopped renewing it")]
    Abandoned,
    #[error("it was idle for too long")]
    Idle,
    #[error("it passed its budget")]
    Budget,
    #[error("its sandbox is gone")]
    Lost,
    #[error("its sandbox failed to start")]
    Failed,
}

/// A bridge's record of a lease, as clients see it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Lease {
    pub id: LeaseId,
    pub generation: Generation,
    /// In the reply to an acquire or a resume, the holder that it made. In the reply to a renewal,
    /// the holder whose hold that was.
    pub holder: Option<u64>,
    /// The runs that use it now.
    pub holders: Vec<Holder>,
    pub state: LeaseState,
    /// Whether it sleeps when it is idle.
    pub sleeps: bool,
    pub saving: Saving,
    /// The snapshot that it sleeps in or last started from, on a bridge that keeps files that way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub saved: Option<Saved>,
    /// The holder whose agent has worked here, until a client says that the work has been fetched.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unfetched_by: Option<u64>,
    pub end_reason: Option<EndReason>,
    /// What is known beyond `end_reason`, for a person: "the runner was killed by SIGKILL".
    pub end_cause: Option<String>,
    pub name: Option<String>,
    /// With its instance type and its network filled in.
    pub spec: Spec,
    pub owner: Owner,
    /// The workspace, as commands see it.
    pub remote_cwd: String,
    pub reusable: bool,
    pub keep_alive: bool,
    pub created_at: u64,
    pub last_active_at: u64,
    pub held_until: Option<u64>,
    pub expires_at: Option<u64>,
    /// When it ends if nothing more happens; none once it has.
    pub deadline: Option<u64>,
    /// The bridge's clock when it answered.
    pub now: u64,
    pub bridge: BridgeInfo,
    /// Filled in only by `GET /leases/ID`.
    pub commands: Vec<CommandStatus>,
    /// The latest things that happened to it, oldest first. Filled in only by `GET /leases/ID`.
    pub events: Vec<Event>,
    /// The TCP ports that its processes listen on. Filled in only by `GET /leases/ID`.
    pub ports: Vec<u16>,
    /// Without their URLs.
    pub previews: Vec<Preview>,
    pub spending: Spending,
    #[serde(default)]
    pub history: Summary,
}

/// What is known of a lease's saved files, where the platform keeps them as a chain of snapshots.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Saved {
    /// Of the whole chain.
    pub bytes: Option<u64>,
    /// After this the platform may drop the chain's first snapshot, and the files with it.
    pub kept_until: u64,
    /// They start in the image that they were made in, which the bridge has since changed.
    pub has_older_image: bool,
    /// Its sandbox stopped without warning, and what changed after this time is lost. Only a resume
    /// or an acquire wakes such a lease.
    pub rolled_back_to: Option<u64>,
}

/// One run's use of a lease.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Holder {
    /// The first run's is 0, and each later run gets the next number.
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
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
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
    /// It had been idle for as long as its lease allows.
    Idle,
    /// Its keeper stopped it for the room that its files take, and kept them. `message` is a whole clause.
    DiskFull {
        message: String,
    },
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
    pub next: Option<LeaseId>,
}

/// The reply to `DELETE /leases/ID/GEN`: this generation has no sandbox, unless it is `deferred`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ended {
    pub id: LeaseId,
    pub generation: Generation,
    /// Other runs hold the lease, or it has unfetched work, and it ends once neither is so. Only the
    /// commands of the request's `holder` have ended. Never true for a request that names no holder.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub deferred: bool,
    /// Absent if the bridge has no record of that generation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spending: Option<Spending>,
    /// What is left of a sandbox that had gone before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kept: Option<Kept>,
}
