//! The WIT's `specs` and `inspection`, and what stands in for them with a component that lacks them.

use serde_json::Value;

use crate::bindings::{
    Details, DetailsPage, Entry, Grant, Lease, LeaseRequest, Network, Purpose, Spec,
};
use crate::environment::{Environment, RESUME_LIMIT, invoke};
use crate::error::Result;

impl Environment {
    /// As [`begin`](Self::begin), for a sandbox of this spec. `name` becomes the lease's id.
    pub async fn acquire_with(
        &self,
        request: &LeaseRequest,
        purpose: Purpose,
        spec: &Spec,
        name: Option<&str>,
    ) -> Result<Grant> {
        if *spec == Spec::default() && name.is_none() {
            return self.begin(request, purpose).await;
        }
        self.provider.require("specs", "shape or name a sandbox")?;
        Ok(invoke!(self, self.usual_limit(), specs.call_acquire(request, purpose, spec, name))?)
    }

    /// Fails unless the lease has all that `spec` and the config ask for.
    pub async fn check_spec(&self, lease: &Lease, spec: &Spec) -> Result<()> {
        if !self.provider.exports("specs") {
            let config: Value = serde_json::from_str(&self.config).unwrap_or_default();
            let asks = *spec != Spec::default() || config["enableInternet"] == false;
            return if asks {
                self.provider.require("specs", "check what a lease has")
            } else {
                Ok(())
            };
        }
        Ok(invoke!(self, RESUME_LIMIT, specs.call_check(lease, spec))?)
    }

    /// As [`list`](Self::list), with more about each lease.
    pub async fn list_details(
        &self,
        after: Option<&str>,
        limit: u32,
        include_ended: bool,
    ) -> Result<DetailsPage> {
        if !self.provider.exports("inspection") {
            let page = self.list(after, limit, include_ended).await?;
            let leases = page.entries.into_iter().map(Into::into).collect();
            return Ok(DetailsPage { leases, next: page.next });
        }
        Ok(invoke!(self, RESUME_LIMIT, inspection.call_list_leases(after, limit, include_ended))?)
    }

    /// As [`show`](Self::show), with more about the lease. `id` may be the start of one.
    pub async fn details(&self, id: &str) -> Result<Details> {
        if !self.provider.exports("inspection") {
            return self.show(id).await.map(Into::into);
        }
        Ok(invoke!(self, RESUME_LIMIT, inspection.call_show(id))?)
    }

    /// As [`find`](Self::find), except that `id` may be the start of one.
    pub async fn resolve(&self, id: &str) -> Result<Lease> {
        if !self.provider.exports("inspection") {
            return self.find(id).await;
        }
        Ok(invoke!(self, RESUME_LIMIT, inspection.call_find(id))?)
    }
}

/// The bridge's usual sandbox.
#[allow(clippy::derivable_impls, reason = "the type is generated")]
impl Default for Spec {
    fn default() -> Self {
        Self {
            image: None,
            mounts: Vec::new(),
            network: None,
            memory_bytes: None,
            milli_cpus: None,
            env: Vec::new(),
        }
    }
}

impl Network {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Shared => "shared",
            Self::Private => "private",
            Self::None => "none",
        }
    }
}

/// The details of a lease of which only its entry is known.
impl From<Entry> for Details {
    fn from(entry: Entry) -> Self {
        Self {
            entry,
            name: None,
            isolation: String::new(),
            instance_type: None,
            spec: None,
            end_cause: None,
            holders: Vec::new(),
            events: Vec::new(),
            commands: Vec::new(),
            ports: Vec::new(),
            previews: Vec::new(),
            sleeps: false,
            snapshot: None,
            allowed_hosts: None,
            cost: None,
            budget: None,
            budget_warns_in_ms: None,
        }
    }
}
