//! What a server's leases have been charged, since all of them count toward its one budget.

use anyhow::Result;
use host_sandbox::{Environment, Lease, LeaseState};

#[derive(Default)]
pub struct Charges(Vec<Charge>);

struct Charge {
    lease: Lease,
    /// The most that the bridge has said. It counts afresh when a lease is woken to save its work,
    /// and it forgets a lease that has ended.
    nano_usd: u64,
    is_final: bool,
}

impl Charges {
    pub fn add(&mut self, lease: &Lease) {
        self.0.push(Charge { lease: lease.clone(), nano_usd: 0, is_final: false });
    }

    pub fn has(&self, lease: &Lease) -> bool {
        self.0.iter().any(|charge| charge.lease.id == lease.id)
    }

    /// How many leases there have been.
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// What is left of `budget`, by the bridge's latest word.
    pub async fn left_of(&mut self, environment: &Environment, budget: u64) -> Result<u64> {
        for charge in self.0.iter_mut().filter(|charge| !charge.is_final) {
            let view = environment.show_if_known(&charge.lease.id).await?;
            // Its name may have passed to a later lease.
            let view = view.filter(|view| view.lease.generation() == charge.lease.generation());
            charge.is_final = view.as_ref().is_none_or(|view| view.state == LeaseState::Ended);
            let charged = view.and_then(|view| view.budget).map_or(0, |it| it.charged_nano_usd);
            charge.nano_usd = charge.nano_usd.max(charged);
        }
        Ok(self.0.iter().fold(budget, |left, charge| left.saturating_sub(charge.nano_usd)))
    }
}
