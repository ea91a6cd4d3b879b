//! What a lease is asked for with, what is given, and what is known once it is given back.

use bridge_wire::ids::LeaseId;
use bridge_wire::spec::Spec;

use super::lease::Lease;
use crate::config::AbsolutePath;

/// Who keeps a lease alive: the caller by renewing it, or nobody.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tenure {
    #[default]
    Held,
    UntilIdle,
}

/// What the host asks for.
#[derive(Clone, Debug, Default)]
pub struct LeaseRequest {
    pub run_id: String,
    pub agent_id: Option<String>,
    pub workspace_id: Option<String>,
    pub cwd: Option<String>,
    pub expires_at: Option<u64>,
    pub tenure: Tenure,
}

/// A [`LeaseRequest`] with the config's decisions made, for a dialect to carry out.
#[derive(Clone, Debug)]
pub struct Terms {
    pub id: LeaseId,
    pub run_id: String,
    pub agent_id: Option<String>,
    pub cwd: AbsolutePath,
    pub reusable: bool,
    pub expires_at: Option<u64>,
    pub tenure: Tenure,
    /// Empty unless the bridge has listed all that it needs.
    pub spec: Spec,
    pub name: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    pub lease: Lease,
    pub expires_at: Option<u64>,
    pub renew_in_ms: Option<u64>,
}

/// What is known of a sandbox after a release or a destroy; see WIT's `ending`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Destroyed,
    Stopped,
    Kept,
    Unconfirmed,
}

/// What a sandbox is wanted for; see WIT's `purpose`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Run,
    Adapter,
    Command,
}

impl Purpose {
    /// Whether a config may have this request's sandbox shared with other runs, and kept for them.
    pub fn may_share(self, request: &LeaseRequest) -> bool {
        let is_one_job = match self {
            Self::Run => false,
            // The host takes the release of a login's sandbox, which holds a credential, for its end.
            Self::Adapter => request.agent_id.is_none(),
            Self::Command => true,
        };
        // Were a lease with a hard end shared, that end would be another run's too.
        !is_one_job && request.expires_at.is_none()
    }
}

/// What the host wants done with a lease whose run is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disposal {
    Release,
    Destroy,
}
