//! The outbound traffic of a lease that has an allow-list.

use bridge_wire::capability;
use bridge_wire::egress::{Change, NetworkReport, parse_hosts};

use crate::call::Call;
use crate::capabilities;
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
    capabilities::require_for(lease, capability::EGRESS)?;
    send(call, &route_of(lease, LeaseAction::CHANGE_NETWORK)?.json(&Change { allow, close })).await
}
