//! What can be asked of one lease id, parsed and checked.

use bridge_wire::ids::Generation;
use bridge_wire::lease::{Acquire, Resume};
use serde::{Deserialize, Serialize};

use crate::response::Dialect;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    pub dialect: Dialect,
    pub target: Target,
    pub action: Action,
}

/// Whose use of which lease a request is about.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    /// None names the latest.
    pub generation: Option<Generation>,
    pub holder: Option<u64>,
    /// From a client that names no holder: the turn that the lease must still be in.
    pub turn: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", content = "with", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Action {
    Acquire(Box<Acquire>),
    Resume(Resume),
    Renew,
    Keep {
        stop_commands: bool,
    },
    Destroy {
        if_idle_ms: Option<u64>,
    },
    Show,
    /// May a request be passed to the runner? It counts as activity.
    Relay,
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
    /// The acquire in it, for a bridge that has more to check before a lease is recorded.
    pub fn acquire(&self) -> Option<&Acquire> {
        match &self.action {
            Action::Acquire(acquire) => Some(acquire),
            Action::ProbeV1(settings) | Action::AcquireV1(settings) => Some(&settings.acquire),
            _ => None,
        }
    }
}
