//! What a bridge is asked for, and what it gives.

use bridge_wire::capability;
use bridge_wire::ids::{Generation, LeaseId};
use bridge_wire::lease::Keeping;
use bridge_wire::preview::Expose;
use bridge_wire::spec::Spec;

use super::lease::Lease;
use crate::config::AbsolutePath;

/// A request with the config's decisions made, for a dialect to carry out.
#[derive(Clone, Debug)]
pub struct Order {
    pub id: LeaseId,
    /// The generation to propose, if the host may ask for the same lease again.
    pub attempt: Option<Generation>,
    pub name: Option<String>,
    pub run_id: String,
    pub agent_id: Option<String>,
    pub cwd: AbsolutePath,
    pub previews: Vec<Expose>,
    pub keeping: Keeping,
    pub spec: Spec,
}

impl Order {
    /// The capabilities that a bridge must have to honour it.
    pub fn needs(&self) -> impl Iterator<Item = &'static str> {
        let previews = (!self.previews.is_empty()).then_some(capability::PREVIEWS);
        let sleep = self.keeping.sleeps.then_some(capability::SLEEP);
        let budget = self.keeping.budget_nano_usd.map(|_| capability::USAGE);
        self.spec.needs().chain(previews).chain(sleep).chain(budget)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    pub lease: Lease,
    pub expires_at: Option<u64>,
    pub renew_in_ms: Option<u64>,
}
