//! What a later host asks about a lease and a snapshot. Neither wakes or starts anything.

use host_sandbox::{Environment, ErrorKind, LeaseState, Result, Snapshot};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::params::StoredLease;
use crate::rpc::{Reply, Request, ok};
use crate::shapes::timestamp;
use crate::state::Worker;

impl Worker {
    /// `environmentInspectLease`. What can't be proved is `unknown`, and no error.
    pub async fn inspect(&self, request: &Request) -> Reply {
        let environment = self.environment(request).await?;
        let lease = request.params::<StoredLease>()?.required()?;
        let state = match (lease.generation(), environment.show(&lease.id).await) {
            (None, _) => "unknown",
            // A later lease of the same id is made only once this one has gone.
            (own, Ok(view)) if view.lease.generation() != own => "destroyed",
            (_, Ok(view)) => match view.state {
                LeaseState::Starting | LeaseState::Running => "active",
                LeaseState::Asleep => "stopped",
                LeaseState::Ending => "unknown",
                LeaseState::Ended => "destroyed",
            },
            (_, Err(error)) if error.kind == ErrorKind::LeaseLost => "destroyed",
            (_, Err(_)) => "unknown",
        };
        ok(&json!({ "providerLeaseId": lease.id, "state": state }))
    }
}

/// The snapshot that an acquire's config names, if the host has asked which one that is.
pub struct Identity {
    /// As the config has it.
    requested: String,
    pub snapshot: Snapshot,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct IdentityParams {
    #[serde(default)]
    resolve_snapshot_identity: Value,
    config: Value,
}

impl Identity {
    /// None too for a snapshot that is not there, which the acquire then refuses.
    pub async fn resolve(
        environment: &Environment,
        params: IdentityParams,
    ) -> Result<Option<Self>> {
        let requested = params.config["snapshot"].as_str().filter(|it| !it.trim().is_empty());
        let Some(requested) = requested.filter(|_| params.resolve_snapshot_identity == true) else {
            return Ok(None);
        };
        let mut snapshots = environment.list_snapshots().await?.into_iter();
        let found = snapshots.find(|it| [&*it.name, &*it.id].contains(&requested.trim()));
        Ok(found.map(|snapshot| Self { requested: requested.into(), snapshot }))
    }

    /// A snapshot belongs to a company, which so stands for the organization.
    pub fn add_to(self, metadata: &mut Value, company_id: Option<&str>) {
        let Self { requested, snapshot } = self;
        metadata["snapshotIdentity"] = json!({
            "provider": metadata["provider"],
            "requestedRef": requested,
            "id": snapshot.id,
            "name": snapshot.name,
            "organizationId": company_id,
            "createdAt": timestamp(snapshot.created_at),
        });
        metadata["snapshot"] = requested.into();
    }
}
