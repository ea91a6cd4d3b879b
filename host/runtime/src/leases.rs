//! The WIT's `requests`, `leases` and `register`.

use std::time::Duration;

use crate::bindings::{Assessment, Disposal, Ending, Grant, Lease, LeaseRequest, LeaseView, Page};
use crate::environment::{Environment, RESUME_LIMIT, SLOW_CALL, invoke};
use crate::error::{Error, ErrorKind, Result};

/// How long a bridge lets a set-up script run.
const LONGEST_SETUP: Duration = Duration::from_secs(3600);

impl Environment {
    pub async fn assess(&self, request: &LeaseRequest) -> Result<Assessment> {
        Ok(invoke!(self, RESUME_LIMIT, requests.call_assess(request))?)
    }

    /// A held lease must be renewed if it is to stay awake, which a `Sandbox` does.
    pub async fn acquire(&self, request: &LeaseRequest) -> Result<Grant> {
        let mut limit = self.usual_limit();
        if self.is_for_person {
            limit = match self.assess(request).await? {
                Assessment { runs_script: true, .. } => LONGEST_SETUP + SLOW_CALL,
                Assessment { starts_with_files: true, .. } => SLOW_CALL,
                _ => limit,
            };
        }
        Ok(invoke!(self, limit, leases.call_acquire(request))?)
    }

    pub async fn resume(&self, lease: &Lease, request: &LeaseRequest) -> Result<Grant> {
        let limit = if self.is_for_person { SLOW_CALL } else { RESUME_LIMIT };
        Ok(invoke!(self, limit, leases.call_resume(lease, request))?)
    }

    /// Fails unless the lease has all that the request and the config ask for.
    pub async fn check(&self, lease: &Lease, request: &LeaseRequest) -> Result<()> {
        Ok(invoke!(self, RESUME_LIMIT, leases.call_check(lease, request))?)
    }

    /// Makes `count` leases that start with the files that this one has now, or none at all.
    pub async fn fork(
        &self,
        lease: &Lease,
        request: &LeaseRequest,
        count: u32,
    ) -> Result<Vec<Grant>> {
        Ok(invoke!(self, self.slow_limit(), leases.call_fork(lease, request, count))?)
    }

    /// Gives the milliseconds until the next renewal; none if the lease is not held.
    pub async fn renew(&self, lease: &Lease) -> Result<Option<u64>> {
        Ok(invoke!(self, RESUME_LIMIT, leases.call_renew(lease))?)
    }

    /// Saves the lease's files and stops its sandbox. `force` ends the commands that still run.
    pub async fn sleep(&self, lease: &Lease, force: bool) -> Result<()> {
        Ok(invoke!(self, self.slow_limit(), leases.call_sleep(lease, force))?)
    }

    pub async fn finish(&self, lease: &Lease, disposal: Disposal) -> Result<Ending> {
        Ok(invoke!(self, self.usual_limit(), leases.call_finish(lease, disposal))?)
    }

    /// Ends the lease, with whatever work is in it.
    pub async fn destroy(&self, lease: &Lease) -> Result<Ending> {
        self.finish(lease, Disposal::Destroy).await
    }

    pub async fn realize_workspace(&self, lease: &Lease, fallback: Option<&str>) -> Result<String> {
        Ok(invoke!(self, self.usual_limit(), leases.call_realize_workspace(lease, fallback))?)
    }

    pub async fn list(&self, after: Option<&str>, limit: u32, include_ended: bool) -> Result<Page> {
        Ok(invoke!(self, RESUME_LIMIT, register.call_list_leases(after, limit, include_ended))?)
    }

    /// `id` may be the start of one, here and in [`find`](Self::find).
    pub async fn show(&self, id: &str) -> Result<LeaseView> {
        Ok(invoke!(self, RESUME_LIMIT, register.call_show(id))?)
    }

    /// The same, but none if the bridge knows no such lease, or is a 0.1 or stock one, which can't say.
    pub async fn show_if_known(&self, id: &str) -> Result<Option<LeaseView>> {
        match self.show(id).await {
            Err(Error { kind: ErrorKind::LeaseLost | ErrorKind::Unsupported, .. }) => Ok(None),
            view => view.map(Some),
        }
    }

    pub async fn find(&self, id: &str) -> Result<Lease> {
        Ok(invoke!(self, RESUME_LIMIT, register.call_find(id))?)
    }

    pub async fn forgotten(&self, idle_ms: u64) -> Result<Vec<LeaseView>> {
        Ok(invoke!(self, self.usual_limit(), register.call_forgotten(idle_ms))?)
    }
}
