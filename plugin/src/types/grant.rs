//! What a lease is asked for with, what is given, and what is known once it is given back.

use bridge_wire::capability;
use bridge_wire::ids::LeaseId;
use bridge_wire::preview::Expose;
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
    pub order: Order,
    pub name: Option<String>,
}

/// All that is asked for beyond the bridge's usual sandbox.
#[derive(Clone, Debug, Default)]
pub struct Order {
    pub spec: Spec,
    pub previews: Vec<Expose>,
    pub sleeps: bool,
    pub budget_nano_usd: Option<u64>,
}

impl Order {
    /// The capabilities that a bridge must have to honour it.
    pub fn needs(&self) -> impl Iterator<Item = &'static str> {
        let previews = (!self.previews.is_empty()).then_some(capability::PREVIEWS);
        let sleep = self.sleeps.then_some(capability::SLEEP);
        let budget = self.budget_nano_usd.map(|_| capability::USAGE);
        self.spec.needs().chain(previews).chain(sleep).chain(budget)
    }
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
        // The host takes the release of a login's sandbox, which holds a credential, for its end.
        let is_one_job = self == Self::Command || self.is_login(request);
        // Were a lease with a hard end shared, that end would be another run's too.
        !is_one_job && request.expires_at.is_none()
    }

    /// Whether it is for an adapter's login or test, whose files must not be saved.
    pub fn is_login(self, request: &LeaseRequest) -> bool {
        self == Self::Adapter && request.agent_id.is_none()
    }
}

/// What the host wants done with a lease whose run is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disposal {
    Release,
    Destroy,
}
