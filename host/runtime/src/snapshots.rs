//! The WIT's `snapshots`: files that outlast a sandbox.

use crate::bindings::{Lease, Snapshot};
use crate::environment::{Environment, RESUME_LIMIT, invoke};
use crate::error::Result;

impl Environment {
    /// The snapshot belongs to the company of this environment's scope.
    pub async fn create_snapshot(&self, lease: &Lease, name: &str) -> Result<Snapshot> {
        Ok(invoke!(self, self.slow_limit(), snapshots.call_create(lease, name))?)
    }

    pub async fn list_snapshots(&self) -> Result<Vec<Snapshot>> {
        Ok(invoke!(self, RESUME_LIMIT, snapshots.call_list_snapshots())?)
    }

    /// Says whether there was one.
    pub async fn delete_snapshot(&self, name: &str) -> Result<bool> {
        Ok(invoke!(self, self.usual_limit(), snapshots.call_delete(name))?)
    }
}
