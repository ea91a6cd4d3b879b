//! Named copies of a sandbox's files, which belong to the call's company.

use bridge_wire::capability;
use bridge_wire::ids::{Generation, LeaseRef, SnapshotName};
use bridge_wire::snapshot::{Capture, Deleted, Snapshot, Snapshots};

use crate::call::Call;
use crate::dialect::native::api::send;
use crate::dialect::native::route::Route;
use crate::error::{Error, Kind, Result};
use crate::platform::Method;
use crate::types::lease::Lease;
use crate::{capabilities, config};

/// See WIT's `create`.
pub async fn create(call: &Call<'_>, lease: &Lease, name: &str) -> Result<Snapshot> {
    let route = named(call, Method::Put, name)?;
    capabilities::require_for(lease, capability::SNAPSHOTS)?;
    let generation = lease.generation("a snapshot")?.clone();
    let capture = Capture {
        lease: LeaseRef { id: lease.id.clone(), generation },
        key: Generation::from_random(call.random()),
    };
    send(call, &route.json(&capture)).await
}

pub async fn list(call: &Call<'_>) -> Result<Vec<Snapshot>> {
    let route = Route::snapshots(call.company_id.as_deref());
    Ok(capabilities::ask::<Snapshots>(call, capability::SNAPSHOTS, &route).await?.snapshots)
}

/// Fails if the config names a snapshot by its id, and that very one is not there.
pub async fn check_identity(call: &Call<'_>) -> Result<()> {
    let Some(config::Snapshot { name, key: Some(key) }) = &call.config.snapshot else {
        return Ok(());
    };
    if list(call).await?.iter().any(|it| it.name == *name && it.key == *key) {
        return Ok(());
    }
    let message =
        format!("the snapshot {name}@{key} has been deleted, and no later one is the same");
    Err(Error::new(Kind::InvalidRequest, "unknown_snapshot", message)
        .with_hint(format!("set snapshot to {name} alone, to use whichever has that name")))
}

/// Says whether there was one.
pub async fn delete(call: &Call<'_>, name: &str) -> Result<bool> {
    let route = named(call, Method::Delete, name)?;
    Ok(capabilities::ask::<Deleted>(call, capability::SNAPSHOTS, &route).await?.existed)
}

fn named(call: &Call, method: Method, name: &str) -> Result<Route> {
    let name: SnapshotName = name.parse().map_err(Error::invalid_request)?;
    Ok(Route::snapshot(method, &name, call.company_id.as_deref()))
}
