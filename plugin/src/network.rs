//! The outbound traffic of a lease that has an allow-list.

use bridge_wire::capability;
use bridge_wire::egress::{Change, NetworkReport, parse_hosts};

use crate::call::Call;
use crate::capabilities;
use crate::dialect::native::api::{encode, send};
use crate::dialect::native::route::LeaseAction;
use crate::dialect::native::route_of;
use crate::error::{Error, Result};
use crate::types::lease::Lease;

pub async fn show(call: &Call<'_>, lease: &Lease) -> Result<NetworkReport> {
    ask(call, lease, LeaseAction::ShowNetwork, &[]).await
}

/// See WIT's `change`.
pub async fn change(
    call: &Call<'_>,
    lease: &Lease,
    allow: &[String],
    close: bool,
) -> Result<NetworkReport> {
    let allow = parse_hosts(&allow.join(",")).map_err(Error::invalid_request)?;
    ask(call, lease, LeaseAction::ChangeNetwork, &encode(&Change { allow, close })).await
}

async fn ask(
    call: &Call<'_>,
    lease: &Lease,
    action: LeaseAction,
    body: &[u8],
) -> Result<NetworkReport> {
    capabilities::require_for(lease, capability::EGRESS)?;
    send(call, &route_of(lease, action)?, body).await
}
