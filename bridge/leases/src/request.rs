//! What can be asked of one lease id, parsed and checked.

use bridge_wire::egress::{Change, Outbound, Secret};
use bridge_wire::history::Log;
use bridge_wire::ids::{Generation, LeaseId, LeaseRef, SnapshotName};
use bridge_wire::ingress::Ingress;
use bridge_wire::lease::{Acquire, Keep, Resume, Sleep};
use bridge_wire::preview::Expose;
use bridge_wire::runner::Setup;
use bridge_wire::snapshot::Capture;
use serde::{Deserialize, Serialize};

use crate::response::Dialect;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS), ts(rename = "LeaseRequest"))]
pub struct Request {
    pub dialect: Dialect,
    pub target: Target,
    #[cfg_attr(feature = "typescript", ts(type = "{ kind: string, with?: unknown }"))]
    pub action: Action,
}

/// Whose use of which lease a request is about.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct Target {
    /// None names the latest.
    pub generation: Option<Generation>,
    pub holder: Option<u64>,
    /// The request starts the holder's agent, whose work the lease is to keep until it is fetched.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub starts_agent: bool,
    /// The request is part of this attempt to save the lease's work and end it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub closing: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", content = "with", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Action {
    Acquire(Box<Acquire>),
    Resume(Resume),
    Renew,
    Keep(Keep),
    Destroy {
        if_idle_ms: Option<u64>,
    },
    /// The client has given up on the acquire that proposed the target's generation.
    Withdraw,
    /// The work of the target's holder has a copy elsewhere.
    Fetched,
    Show,
    Sleep(Sleep),
    /// May a request be passed to the runner? It counts as activity, and wakes a sleeper.
    Relay,
    /// The same for the start of a command that brings secrets, which are stored first.
    RelayWithSecrets(Vec<Secret>),
    /// The same for a control, which calls off no sleep that is due.
    RelayControl,
    /// The same for a request that only reads, and so wakes nothing.
    RelayIfAwake,
    Expose(Expose),
    Revoke {
        port: u16,
    },
    /// May a visitor be passed to this port? `deliberate` is false for what a page asks for itself.
    Visit {
        port: u16,
        token: Generation,
        deliberate: bool,
    },
    OpenIngress(Ingress),
    /// May the bearer of this key be passed to its port?
    Enter(Ingress),
    /// With no change it only shows.
    Network(Change),
    /// May the sandbox make this connection or request?
    Outbound(Outbound),
    /// Put what the sandbox has used so far in the usage book.
    Meter,
    ListChains,
    ReadLog {
        chain: u64,
        log: Log,
        offset: u64,
        length: u64,
    },
    /// Delete what has outlasted a sandbox.
    DiscardHistory,
    CaptureSnapshot {
        name: SnapshotName,
        capture: Capture,
    },
    DeleteSnapshot,
    /// What one machine asks of another.
    Between(Box<Between>),
    /// A request that was passed on got this status, of 400 or more, or no answer for this cause.
    RelayFailed {
        status: Option<u16>,
        cause: String,
    },
    /// For the register: the record as it stands.
    Report,
    ProbeV1(Box<SettingsV1>),
    AcquireV1(Box<SettingsV1>),
    ResumeV1(Box<SettingsV1>),
    ReleaseV1 {
        keep: bool,
    },
}

/// No route gives these, and their answers may hold secrets.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Between {
    /// To a lease: copy your files under this key.
    CopyFiles { key: Generation },
    /// To a lease: run this script.
    RunSetup(Setup),
    /// To a lease: do you still have the preview at this address?
    CheckPreview { address: LeaseId },
    /// To a snapshot: a lease is about to start from you.
    UseSnapshot { name: SnapshotName },
    /// The same to the result of a set-up script, which is made first if need be.
    UseSetup { name: SnapshotName, acquire: Box<Acquire> },
    /// To a preview's address: send visitors to this lease.
    Point { lease: LeaseRef },
}

/// What a 0.1 client sends with a probe, an acquire or a resume. It expects some of it back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SettingsV1 {
    pub acquire: Acquire,
    pub sleep_after: String,
    pub normalize_id: bool,
    pub session_strategy: String,
    pub session_id: String,
}

impl Request {
    /// A request in the current protocol that names no holder. None names the latest generation.
    pub fn new(generation: Option<Generation>, action: Action) -> Self {
        Self {
            dialect: Dialect::Current,
            target: Target { generation, ..Target::default() },
            action,
        }
    }

    pub(crate) fn between(lease: Option<&LeaseRef>, request: Between) -> Self {
        Self::new(lease.map(|it| it.generation.clone()), Action::Between(Box::new(request)))
    }

    /// The acquire in it, for a bridge that has more to check before a lease is recorded.
    pub fn acquire(&self) -> Option<&Acquire> {
        match &self.action {
            Action::Acquire(acquire) => Some(acquire),
            Action::ProbeV1(settings) | Action::AcquireV1(settings) => Some(&settings.acquire),
            _ => None,
        }
    }
}
