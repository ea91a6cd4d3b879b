//! What every call to the worker can reach.

use std::sync::Arc;

use host_sandbox::{Environment, Lease, Provider, Result, Sandbox};

use crate::held::Held;
use crate::local_bridges::LocalBridges;
use crate::outbox::Outbox;
use crate::quirks::{Run, Runs};
use crate::setup::doors::Doors;
use crate::trust::Trust;

pub struct Worker {
    pub provider: Provider,
    pub bridges: Box<dyn LocalBridges>,
    pub outbox: Outbox,
    pub held: Held,
    pub runs: Runs,
    pub doors: Doors,
    pub trust: Trust,
}

impl Worker {
    /// The run that a call is about, and its hold, which is renewed for as long as the call keeps it.
    pub async fn take_up(
        &self,
        environment: Environment,
        lease: Lease,
    ) -> Result<(Run, Option<Arc<Sandbox>>)> {
        let hold = self.held.take_up(&environment, &lease).await?;
        Ok((self.run_on(environment, lease).await?, hold))
    }

    pub async fn run_on(&self, environment: Environment, lease: Lease) -> Result<Run> {
        let holder = self.held.holder(&environment, &lease).await?;
        Ok(self.runs.find(environment, lease, holder))
    }
}
