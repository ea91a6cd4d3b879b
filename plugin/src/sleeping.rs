//! Keeping a lease's files without its sandbox.

use bridge_wire::capability;
use bridge_wire::lease::{Keep, Sleep};
use serde::de::IgnoredAny;

use crate::call::Call;
use crate::capabilities;
use crate::dialect::native::api::send;
use crate::dialect::native::route::LeaseAction;
use crate::dialect::native::{self, route_of};
use crate::error::Result;
use crate::types::lease::Lease;
use crate::wit::Ending;

/// See WIT's `sleep`.
pub async fn sleep(call: &Call<'_>, lease: &Lease, force: bool) -> Result<()> {
    capabilities::require_for(lease, capability::SLEEP)?;
    let route = route_of(lease, LeaseAction::SLEEP)?;
    send::<IgnoredAny>(call, &route.json(&Sleep { force })).await.map(drop)
}

/// See WIT's `disposal.retain`.
pub async fn retain(call: &Call<'_>, lease: &Lease) -> Result<Ending> {
    capabilities::require_for(lease, capability::SLEEP)?;
    native::keep(call, lease, Keep { stop_commands: true, sleep: true, ..Keep::default() }).await
}
