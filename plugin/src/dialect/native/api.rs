//! Requests in the current protocol, and the typed replies to them.

use bridge_wire::error::ErrorBody;
use bridge_wire::{BRIDGE_HEADER, PREFIX};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::call::Call;
use crate::error::Result as Final;
use crate::lease::Lease;
use crate::link::{self, Failure, Foreign, Patience};
use crate::platform::{Method, Response};

/// The route of one generation of a lease. `what` names the thing that needs it.
pub fn lease_route(lease: &Lease, what: &str) -> Final<String> {
    Ok(format!("/leases/{}/{}", lease.id, lease.generation(what)?))
}

pub fn encode(body: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(body).expect("wire messages are plain data")
}

/// Sends once, and gives a successful reply from one of our bridges with its body unread.
pub async fn open(
    call: &Call<'_>,
    method: Method,
    route: &str,
    body: &[u8],
) -> Result<Response, Failure> {
    let mut request = link::request(call, method, &format!("{PREFIX}{route}"), body);
    if !body.is_empty() {
        let kind =
            if route.contains("/stdin?") { "application/octet-stream" } else { "application/json" };
        request.headers.push(("content-type", kind.into()));
    }
    accept(call.platform.send(request).await?).await
}

/// Turns anything but a success from one of our bridges into its failure.
pub async fn accept(mut response: Response) -> Result<Response, Failure> {
    let ours = response.header(BRIDGE_HEADER).is_some();
    if ours && (200..300).contains(&response.status) {
        return Ok(response);
    }
    let body = link::read_body(&mut response).await?;
    Err(match serde_json::from_slice::<ErrorBody>(&body) {
        Ok(body) if ours => Failure::Bridge { body, retry_after: link::retry_after(&response) },
        Err(_) if ours && response.status < 500 => {
            Failure::Malformed(format!("status {} came with no error", response.status))
        }
        _ => Failure::Foreign(Foreign::new(&response, &body)),
    })
}

/// Sends once, and decodes the reply.
pub async fn ask_once<T: DeserializeOwned>(
    call: &Call<'_>,
    method: Method,
    route: &str,
    body: &[u8],
) -> Result<T, Failure> {
    let reply = link::read_body(&mut open(call, method, route, body).await?).await?;
    serde_json::from_slice(&reply).map_err(|error| Failure::Malformed(error.to_string()))
}

/// Sends until the bridge has answered, and decodes the reply.
pub async fn ask<T: DeserializeOwned>(
    call: &Call<'_>,
    patience: Patience,
    method: Method,
    route: &str,
    body: &[u8],
) -> Result<T, Failure> {
    link::persist(call, patience, async || ask_once(call, method, route, body).await).await
}
