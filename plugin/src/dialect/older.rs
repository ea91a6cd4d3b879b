//! What the two older bridges have in common: their limits, and how a request to one is made.

use std::time::Duration;

use bridge_wire::error::ErrorBody;
use bridge_wire::ids::LeaseId;
use serde::de::DeserializeOwned;

use super::wrapper::{Carrier, Proof, Sandbox};
use crate::call::Call;
use crate::error::{Error, Kind, Result};
use crate::link::{self, Attempt, Failure, Foreign};
use crate::platform::{Request, Response};
use crate::types::grant::{Grant, Order};
use crate::types::lease::Lease;
use crate::wit::Bridge;
use crate::wit::types::Isolation;

/// These bridges are silent while a container starts, which any request may have to wait for.
const COLD_START: Duration = Duration::from_secs(150);
/// What the wrapper gives them. A request for each write is too slow for the host's duplex channel,
/// so their stdin doesn't count as streamed.
const CAPABILITIES: [&str; 2] = ["batched-stdin", "signals"];
const LIMITATIONS: [(&str, &str); 5] = [
    (
        "no_receipts",
        "this older bridge can't confirm that a sandbox has ended, so there are no receipts, and cancelling active work destroys a reusable sandbox",
    ),
    ("no_lease_terms", "it refuses a lease with an expiry, an instanceType or enableInternet off"),
    (
        "no_live_features",
        "it has no terminals, duplex channels, detached commands or native file transfer; the host moves files through commands",
    ),
    ("no_register", "it can't list its leases, and does not end those of a host that has crashed"),
    ("batched_stdin", "stdin reaches a running command in batches, at the cost of a request each"),
];

pub fn describe(kind: &str, version: Option<String>) -> Bridge {
    let mut limitations =
        LIMITATIONS.map(|(code, message)| Error::new(Kind::Unsupported, code, message));
    limitations[0].hint = Error::needs_our_bridge("").hint;
    Bridge {
        isolation: Isolation::Container,
        kind: kind.into(),
        version,
        capabilities: CAPABILITIES.map(String::from).into(),
        limitations: limitations.map(Into::into).into(),
    }
}

/// Refuses what these bridges would silently ignore, before any sandbox starts.
pub fn check(kind: &str, order: &Order) -> Result<()> {
    if order.keeping.expires_at.is_some() {
        return Err(Error::needs_our_bridge("a lease with an expiry"));
    }
    if order.spec.instance_type.is_some() {
        return Err(Error::needs_our_bridge("choosing an instanceType"));
    }
    describe(kind, None).require(order.needs())
}

/// Marks a sandbox that the bridge has just given out, and makes its workspace.
pub async fn take_up(
    call: &Call<'_>,
    carrier: &dyn Carrier,
    id: LeaseId,
    order: &Order,
) -> Result<Grant> {
    let cwd = order.cwd.as_str();
    let reusable = order.keeping.reusable;
    match Sandbox::new(call, carrier, &id, cwd, Proof::Folder("/")).prepare(Some(cwd)).await {
        Ok(lease) => Ok(grant(Lease { remote_cwd: Some(cwd.into()), reusable, ..lease })),
        Err(error) => {
            // Nobody will get this lease. A named one may hold an earlier run's files.
            if !(reusable && carrier.has_sessions()) {
                _ = carrier.discard(&call.within(Duration::from_secs(10)), &id).await;
            }
            Err(error)
        }
    }
}

/// The lease that `id` names, from what its sandbox says.
pub async fn find(call: &Call<'_>, carrier: &dyn Carrier, id: &LeaseId) -> Result<Lease> {
    let cwd = call.config.requested_cwd.as_str();
    let proof = if carrier.has_sessions() { Proof::Folder(cwd) } else { Proof::AnyMarker };
    let sandbox = Sandbox::new(call, carrier, id, cwd, proof).of_unknown_origin();
    Ok(Lease { resumed: false, ..sandbox.prepare(None).await? })
}

pub fn grant(lease: Lease) -> Grant {
    Grant { lease, expires_at: None, renew_in_ms: None }
}

/// Lets a request that reaches a sandbox outlast `bridgeRequestTimeoutMs`.
pub fn unhurried<'a>(call: &Call, request: Request<'a>) -> Request<'a> {
    Request { silence: request.silence.max(COLD_START.min(call.time_left())), ..request }
}

/// Sends once, and gives a successful reply unread. `error` reads the bridge's own kind of error.
pub async fn send(
    call: &Call<'_>,
    request: Request<'_>,
    error: fn(u16, &[u8]) -> Option<ErrorBody>,
) -> Attempt<Response> {
    let mut response = call.platform.send(request).await?;
    if (200..300).contains(&response.status) {
        return Ok(response);
    }
    let body = link::read_body(&mut response).await?;
    Err(match error(response.status, &body) {
        Some(body) => Failure::Bridge { body, retry_after: link::retry_after(&response) },
        None => Failure::Foreign(Foreign::new(&response, &body)),
    })
}

/// A body of another shape came from something that is not this bridge.
pub async fn read<T: DeserializeOwned>(mut response: Response) -> Attempt<T> {
    let body = link::read_body(&mut response).await?;
    serde_json::from_slice(&body).map_err(|_| Failure::Foreign(Foreign::new(&response, &body)))
}
