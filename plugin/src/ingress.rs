//! The way in for the host's Runner: one port of a lease, over TLS at the bridge's own origin.

use bridge_wire::capability::INGRESS;
use bridge_wire::error::ErrorCode;
use bridge_wire::ids::Generation;
use bridge_wire::ingress::{self as wire, Certificate, LOOPBACK_HOSTS, Pass};
use bridge_wire::lease::Health;
use bridge_wire::preview::check_port;
use serde::de::IgnoredAny;

use crate::call::Call;
use crate::capabilities;
use crate::dialect::native::route::{LeaseAction, Route};
use crate::dialect::native::{api, route_of};
use crate::error::{Error, Kind, Result};
use crate::link::{self, RetryLimit};
use crate::types::lease::Lease;
use crate::wit::ports::Ingress;

/// See WIT's `open-ingress`.
pub async fn open(call: &Call<'_>, lease: &Lease, port: u16) -> Result<Ingress> {
    check_port(port).map_err(Error::invalid_request)?;
    capabilities::require_for(lease, INGRESS)?;
    // It is the same for each run, so that a follow-up does not shut an earlier run's daemon out.
    let token = call.config.bridge_auth_token.expose();
    let generation = lease.generation("an ingress")?.as_str();
    let key = Generation::derived(&[INGRESS, token, generation, &port.to_string()]);
    let pass = Pass { lease: lease.id.clone(), ingress: wire::Ingress { port, key } };
    let route = route_of(lease, LeaseAction::OPEN_INGRESS)?.json(&pass.ingress);
    match api::ask::<IgnoredAny>(call, RetryLimit::LEASE, &route).await {
        Err(failure) if failure.is(ErrorCode::NotFound) => {
            return Err(Error::lacks("older", INGRESS));
        }
        opened => opened.map_err(|failure| failure.into_error(call))?,
    };
    let headers =
        link::access_headers(call).into_iter().chain([(wire::HEADER, pass.header_value())]);
    Ok(Ingress {
        origin: format!("wss://{}", call.config.bridge_base_url.authority),
        headers: headers.map(|(name, value)| (name.into(), value)).collect(),
    })
}

/// See WIT's `ingress-certificate`.
pub async fn certificate(call: &Call<'_>) -> Result<Option<Certificate>> {
    let Health { certificate, .. } = capabilities::ask(call, INGRESS, &Route::health()).await?;
    let url = &call.config.bridge_base_url;
    let refuse = |code, cause| {
        let message = format!("the host's Runner can't reach the bridge at {url}, which {cause}");
        Error::new(Kind::Unsupported, code, message)
    };
    match certificate {
        _ if !url.base_path.is_empty() => {
            Err(refuse("unsupported", "is not at the root of its host")
                .with_hint("give the bridge a host name of its own"))
        }
        _ if url.secure => Ok(None),
        Some(certificate) if LOOPBACK_HOSTS.contains(&url.host()) => Ok(Some(certificate)),
        Some(_) => Err(refuse("unsupported", "has no certificate for that address")
            .with_hint("have it listen on 127.0.0.1")),
        None => Err(refuse("no_tls", "serves no TLS")
            .with_hint("use an https address, or upgrade a local bridge and start it again")),
    }
}
