//! What a host asks for; see WIT's `lease-request`.

use bridge_wire::spec::Spec;

use crate::config::Narrowing;

#[derive(Clone, Debug, Default)]
pub struct LeaseRequest {
    pub purpose: Purpose,
    pub run_id: String,
    pub agent_id: Option<String>,
    pub workspace_id: Option<String>,
    pub name: Option<String>,
    pub cwd: Option<String>,
    pub tenure: Tenure,
    pub expires_at: Option<u64>,
    /// What no key of the config stands for.
    pub spec: Spec,
    /// What one does.
    pub narrowing: Narrowing,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Purpose {
    #[default]
    Run,
    Adapter(String),
    Person,
    Image,
    Fetch,
}

/// Who keeps a lease awake: the caller by renewing it, or nobody.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tenure {
    #[default]
    Held,
    UntilIdle,
}

impl LeaseRequest {
    /// Whether a config may have its sandbox shared with other runs, and kept for them.
    pub fn may_share(&self) -> bool {
        // The host takes the release of a login's sandbox, which holds a credential, for its end.
        let is_run = matches!(self.purpose, Purpose::Run | Purpose::Adapter(_)) && !self.is_login();
        // Were a lease with a hard end shared, that end would be another run's too.
        is_run && self.expires_at.is_none() && self.name.is_none()
    }

    /// Whether it is for an adapter's login or test, whose files must not be saved.
    pub fn is_login(&self) -> bool {
        matches!(self.purpose, Purpose::Adapter(_)) && self.agent_id.is_none()
    }
}
