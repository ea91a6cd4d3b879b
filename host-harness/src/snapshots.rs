//! The WIT's `sleeping` and `snapshots`: files that outlast a sandbox.

use crate::bindings::{Ending, Grant, Lease, LeaseRequest, Snapshot};
use crate::environment::{Environment, RESUME_LIMIT, invoke};
use crate::error::Result;

impl Environment {
    /// Saves the lease's files and stops its sandbox. `force` ends the commands that still run.
    pub async fn sleep(&self, lease: &Lease, force: bool) -> Result<()> {
        self.provider.require("sleeping", "put a lease to sleep")?;
        Ok(invoke!(self, self.usual_limit(), sleeping.call_sleep(lease, force))?)
    }

    /// Ends a run's use of a lease, stops its commands and keeps its files.
    pub async fn retain(&self, lease: &Lease) -> Result<Ending> {
        self.provider.require("sleeping", "keep a stopped lease's files")?;
        Ok(invoke!(self, self.usual_limit(), sleeping.call_retain(lease))?)
    }

    /// The snapshot belongs to the company of this environment's scope.
    pub async fn create_snapshot(&self, lease: &Lease, name: &str) -> Result<Snapshot> {
        self.provider.require("snapshots", "make a snapshot")?;
        Ok(invoke!(self, self.usual_limit(), snapshots.call_create(lease, name))?)
    }

    pub async fn list_snapshots(&self) -> Result<Vec<Snapshot>> {
        self.provider.require("snapshots", "list snapshots")?;
        Ok(invoke!(self, RESUME_LIMIT, snapshots.call_list_snapshots())?)
    }

    /// Says whether there was one.
    pub async fn delete_snapshot(&self, name: &str) -> Result<bool> {
        self.provider.require("snapshots", "delete a snapshot")?;
        Ok(invoke!(self, self.usual_limit(), snapshots.call_delete(name))?)
    }

    /// Makes `count` leases that start with the files that this one has now, or none at all.
    pub async fn fork(
        &self,
        lease: &Lease,
        request: &LeaseRequest,
        count: u32,
    ) -> Result<Vec<Grant>> {
        self.provider.require("snapshots", "fork a lease")?;
        Ok(invoke!(self, self.usual_limit(), snapshots.call_fork(lease, request, count))?)
    }
}
