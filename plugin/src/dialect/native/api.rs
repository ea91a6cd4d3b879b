//! Requests in the current protocol, and the typed replies to them.

use bridge_wire::PREFIX;
use bridge_wire::egress::{SECRETS_HEADER, encode_secrets};
use bridge_wire::error::{ErrorBody, ErrorCode};
use serde::de::DeserializeOwned;

use super::route::Route;
use crate::call::Call;
use crate::error::Error;
use crate::link::{self, Attempt, Failure, Foreign, RetryLimit};
use crate::platform::Response;

/// Sends once, and gives a successful reply from one of our bridges with its body unread.
pub async fn open(call: &Call<'_>, route: &Route) -> Attempt<Response> {
    let route = route.clone().with_optional("closing", call.closing);
    let request = link::request(call, route.method, &format!("{PREFIX}{}", route.path));
    let mut request = link::with_body(request, route.content_type, &route.body);
    if !route.secrets.is_empty() {
        request.headers.push((SECRETS_HEADER, encode_secrets(&route.secrets)));
    }
    accept(call.platform.send(request).await?).await
}

/// Turns anything but a success from one of our bridges into its failure.
pub async fn accept(mut response: Response) -> Attempt<Response> {
    let ours = link::is_ours(&response)?;
    if ours && (200..300).contains(&response.status) {
        return Ok(response);
    }
    let body = link::read_body(&mut response).await?;
    Err(match serde_json::from_slice::<ErrorBody>(&body) {
        // The bridge's hint is for any client, and the plugin's own names the setting.
        Ok(body) if ours && body.error == ErrorCode::Unauthorized => link::refusal(body.error, ""),
        Ok(body) if ours => Failure::Bridge { body, retry_after: link::retry_after(&response) },
        Err(_) if ours && response.status < 500 => {
            Failure::Malformed(format!("status {} came with no error", response.status))
        }
        _ => Failure::Foreign(Foreign::new(&response, &body)),
    })
}

/// Sends once, and decodes the reply.
pub async fn ask_once<T: DeserializeOwned>(call: &Call<'_>, route: &Route) -> Attempt<T> {
    decode(&reply_once(call, route).await?)
}

/// Sends until the bridge has answered, and decodes the reply.
pub async fn ask<T: DeserializeOwned>(
    call: &Call<'_>,
    limit: RetryLimit,
    route: &Route,
) -> Attempt<T> {
    decode(&reply(call, limit, route).await?)
}

/// Sends a request to a bridge that is known to be there, until it has answered.
pub async fn send<T: DeserializeOwned>(call: &Call<'_>, route: &Route) -> Result<T, Error> {
    ask(call, RetryLimit::LEASE, route).await.map_err(|failure| failure.into_error(call))
}

/// Apart from the decoding, so that the component has one copy of it for all kinds of reply.
async fn reply(call: &Call<'_>, limit: RetryLimit, route: &Route) -> Attempt<Vec<u8>> {
    link::persist(call, limit, async || reply_once(call, route).await).await
}

async fn reply_once(call: &Call<'_>, route: &Route) -> Attempt<Vec<u8>> {
    Ok(link::read_body(&mut open(call, route).await?).await?)
}

fn decode<T: DeserializeOwned>(reply: &[u8]) -> Attempt<T> {
    serde_json::from_slice(reply).map_err(Failure::malformed)
}
