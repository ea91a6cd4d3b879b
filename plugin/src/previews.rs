//! Preview URLs. The plugin makes them, since only it knows the address at which the bridge is reached.

use bridge_wire::capability;
use bridge_wire::ids::Generation;
use bridge_wire::preview::{self, Expose, LONGEST_TTL_MS, Preview, USUAL_TTL_MS, check_port};
use serde::de::IgnoredAny;

use crate::call::Call;
use crate::capabilities;
use crate::dialect::native::api::send;
use crate::dialect::native::route::{LeaseAction, Route};
use crate::dialect::native::route_of;
use crate::error::{Error, Kind, Result};
use crate::types::lease::Lease;
use crate::wit::Bridge;

/// The port in a sample URL.
const SAMPLE_PORT: u16 = 3000;
/// To a browser, each name directly under `localhost` is a site of its own. One level down they
/// are one site, so a front end on one preview can send its cookies to an API on another.
const LOCAL_DOMAIN: &str = "preview.localhost";

/// See WIT's `expose`.
pub async fn expose(
    call: &Call<'_>,
    lease: &Lease,
    port: u16,
    ttl_ms: Option<u64>,
) -> Result<Preview> {
    check_port(port).map_err(Error::invalid_request)?;
    let ttl_ms = ttl_ms.unwrap_or(USUAL_TTL_MS);
    if !(1..=LONGEST_TTL_MS).contains(&ttl_ms) {
        return Err(Error::invalid_request("a preview must last from 1 ms to 7 days"));
    }
    let bridge = capabilities::require(call, &[capability::PREVIEWS]).await?;
    let body = propose(call, &bridge, port, ttl_ms)?;
    send(call, &route_of(lease, LeaseAction::EXPOSE)?.json(&body)).await
}

pub async fn revoke(call: &Call<'_>, lease: &Lease, port: u16) -> Result<()> {
    check_port(port).map_err(Error::invalid_request)?;
    capabilities::require_for(lease, capability::PREVIEWS)?;
    let route = Route::revoke(&lease.id, lease.generation("a preview")?, port);
    send::<IgnoredAny>(call, &route).await.map(drop)
}

/// See WIT's `sample-url`.
pub async fn sample_url(call: &Call<'_>) -> Result<String> {
    let bridge = capabilities::require(call, &[capability::PREVIEWS]).await?;
    Ok(propose(call, &bridge, SAMPLE_PORT, USUAL_TTL_MS)?.url)
}

/// A new token for a port, and its URL.
pub fn propose(call: &Call, bridge: &Bridge, port: u16, ttl_ms: u64) -> Result<Expose> {
    let address = &call.config.bridge_base_url;
    let mut domain = match call.config.preview_domain() {
        _ if bridge.kind == "local" && address.is_loopback => LOCAL_DOMAIN.into(),
        Some(domain) => domain,
        None => return Err(no_domain(port)),
    };
    if let Some(port) = address.port().filter(|_| !domain.contains(':')) {
        domain += &format!(":{port}");
    }
    let scheme = if address.secure { "https" } else { "http" };
    let token = Generation::from_random(call.random());
    let url = format!("{scheme}://{}.{domain}", preview::label(port, &token));
    Ok(Expose { port, token, url, ttl_ms })
}

fn no_domain(port: u16) -> Error {
    let message =
        "a preview needs a host name of its own, and the config's previewHostname names no domain";
    Error::new(Kind::InvalidConfig, "no_preview_hostname", message).with_hint(format!(
        "add a domain to your Cloudflare account, give it a proxied DNS record for `*`, route `*.DOMAIN/*` to the bridge Worker, and set previewHostname to DOMAIN; `host-harness forward LEASE {port}` needs no domain"
    ))
}
