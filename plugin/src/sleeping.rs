//! Keeping a lease's files without its sandbox.

use bridge_wire::lease::{Keep, Sleep, capability};
use serde::de::IgnoredAny;

use crate::call::Call;
use crate::dialect::native::api::{encode, send};
use crate::dialect::native::route::LeaseAction;
use crate::dialect::native::{self, route_of};
use crate::error::{Kind, Result};
use crate::types::grant::Ending;
use crate::types::lease::Lease;
use crate::{capabilities, leases};

/// See WIT's `sleep`.
pub async fn sleep(call: &Call<'_>, lease: &Lease, force: bool) -> Result<()> {
    capabilities::require_for(call, lease, capability::SLEEP).await?;
    let route = route_of(lease, LeaseAction::Sleep)?;
    send::<IgnoredAny>(call, &route, &encode(&Sleep { force })).await.map(drop)
}

/// See WIT's `retain`.
pub async fn retain(call: &Call<'_>, lease: &Lease) -> Result<Ending> {
    let can_stop_and_keep = leases::is_kept(call, lease) && lease.holder().is_some();
    let sleep = match capabilities::require_for(call, lease, capability::SLEEP).await {
        // A bridge from before sleep keeps a reusable lease's files by leaving its sandbox running.
        Err(error) if error.kind == Kind::Unsupported && can_stop_and_keep => false,
        able => able.map(|()| true)?,
    };
    match native::keep(call, lease, Keep { stop_commands: true, sleep }).await? {
        Ending::Kept => Err(leases::not_stopped(lease)),
        ending => Ok(ending),
    }
}
