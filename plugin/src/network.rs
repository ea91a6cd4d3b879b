//! The outbound traffic of a lease that has an allow-list.

use bridge_wire::capability;
use bridge_wire::egress::{Change, NetworkReport, are_alike, parse_hosts};

use crate::call::Call;
use crate::capabilities;
use crate::config::hosts_in;
use crate::dialect::native::api::send;
use crate::dialect::native::route::LeaseAction;
use crate::dialect::native::route_of;
use crate::error::{Error, Result};
use crate::types::lease::Lease;

pub async fn show(call: &Call<'_>, lease: &Lease) -> Result<NetworkReport> {
    capabilities::require_for(lease, capability::EGRESS)?;
    send(call, &route_of(lease, LeaseAction::SHOW_NETWORK)?).await
}

/// See WIT's `change`.
pub async fn change(
    call: &Call<'_>,
    lease: &Lease,
    allow: &[String],
    close: bool,
) -> Result<NetworkReport> {
    let allow = parse_hosts(&allow.join(",")).map_err(Error::invalid_request)?;
    apply(call, lease, &Change { allow, close, ..Change::default() }).await
}

/// See WIT's `protect`.
pub async fn protect(
    call: &Call<'_>,
    lease: &Lease,
    variables: Vec<(String, Vec<String>)>,
) -> Result<()> {
    let mut change = Change::default();
    for (name, hosts) in variables {
        change.protect.push((name, hosts_in(&hosts)?));
    }
    let protected = apply(call, lease, &change).await?.egress.protected;
    // A bridge from before this could be asked passes over it.
    if change
        .protect
        .iter()
        .all(|(name, hosts)| protected.contains_key(name) && are_alike(&protected[name], hosts))
    {
        return Ok(());
    }
    Err(Error::needs_our_bridge("protecting a variable of a live lease"))
}

async fn apply(call: &Call<'_>, lease: &Lease, change: &Change) -> Result<NetworkReport> {
    capabilities::require_for(lease, capability::EGRESS)?;
    send(call, &route_of(lease, LeaseAction::CHANGE_NETWORK)?.json(change)).await
}
