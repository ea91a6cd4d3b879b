//! The stock bridge's requests, replies and events.

use async_trait::async_trait;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::ids::LeaseId;
use futures_lite::{StreamExt, stream};
use serde::Deserialize;
use serde_json::json;

use crate::call::Call;
use crate::dialect::older;
use crate::dialect::sse::{self, Event};
use crate::dialect::wrapper::{Carrier, Piece, Pieces, Request};
use crate::link::{self, Attempt, Failure, RetryLimit, refusal};
use crate::platform::{Method, Response};
use crate::types::lease::DialectState;

const SANDBOXES: &str = "/v1/sandbox";
pub const SET_TOKEN: &str = "bridgeAuthToken must equal the Worker's secret; set that with `npx wrangler secret put SANDBOX_API_KEY`";

pub struct Stock;

#[derive(Deserialize)]
struct Refusal {
    error: String,
    code: String,
}

/// Needs no token, so none goes to a server that is not known to be this bridge.
pub async fn health(call: &Call<'_>) -> Attempt<()> {
    #[derive(Deserialize)]
    struct Body {
        #[serde(rename = "ok")]
        _ok: bool,
    }
    let request = link::anonymous_request(call, Method::Get, "/health");
    older::read::<Body>(older::send(call, request, unhealthy).await?).await.map(drop)
}

fn unhealthy(_: u16, body: &[u8]) -> Option<ErrorBody> {
    #[derive(Deserialize)]
    struct Body {
        errors: Vec<String>,
    }
    let message = serde_json::from_slice::<Body>(body).ok()?.errors.join(" ");
    message.contains("Durable Object").then(|| ErrorBody::new(ErrorCode::InternalError, message))
}

/// The bridge only makes the id up; a container starts with its first use.
pub async fn new_id(call: &Call<'_>, with_token: bool) -> Attempt<LeaseId> {
    #[derive(Deserialize)]
    struct Body {
        id: LeaseId,
    }
    let request = if with_token { link::request } else { link::anonymous_request };
    let response = older::send(call, request(call, Method::Post, SANDBOXES), error).await?;
    Ok(older::read::<Body>(response).await?.id)
}

async fn send(
    call: &Call<'_>,
    method: Method,
    route: &str,
    kind: &str,
    body: &[u8],
) -> Attempt<Response> {
    let request = link::request(call, method, &format!("{SANDBOXES}/{route}"));
    let request = link::with_body(request, kind, body);
    older::send(call, older::unhurried(call, request), error).await
}

fn error(_: u16, body: &[u8]) -> Option<ErrorBody> {
    let Refusal { error, code } = serde_json::from_slice(body).ok()?;
    let code = match code.as_str() {
        "unauthorized" => ErrorCode::Unauthorized,
        "invalid_request" => ErrorCode::InvalidRequest,
        // Both come while a container is being found, before anything has run.
        "capacity_exceeded" => ErrorCode::NoCapacity,
        "pool_error" => ErrorCode::Starting,
        "exec_transport_error" => ErrorCode::Unavailable,
        "payload_too_large" => ErrorCode::TooLarge,
        "workspace_archive_write_error" => ErrorCode::InternalError,
        _ => return None,
    };
    let hint = (code == ErrorCode::Unauthorized).then(|| SET_TOKEN.into());
    Some(ErrorBody { hint, ..ErrorBody::new(code, error) })
}

/// The pieces in a reply's server-sent events.
fn pieces(response: Response) -> Pieces {
    let reading = (response, sse::Decoder::default());
    let batches = stream::unfold(reading, async |(mut response, mut decoder)| {
        let events =
            response.body.next().await.transpose()?.map_err(Failure::from).and_then(|bytes| {
                decoder.push(&bytes).map_err(|_| Failure::malformed("an event has no end"))
            });
        let batch = match events {
            Ok(events) => events.into_iter().filter_map(|it| decode(it).transpose()).collect(),
            Err(failure) => vec![Err(failure)],
        };
        Some((stream::iter(batch), (response, decoder)))
    });
    batches.flatten().boxed_local()
}

fn decode(event: Event) -> Attempt<Option<Piece>> {
    let bytes = || BASE64_STANDARD.decode(&event.data).map_err(Failure::malformed);
    Ok(match event.name.as_str() {
        "stdout" => Some(Piece::Stdout(bytes()?)),
        "stderr" => Some(Piece::Stderr(bytes()?)),
        "exit" => Some(Piece::Exit),
        "error" => {
            let Refusal { error, .. } =
                serde_json::from_slice(&event.data).map_err(Failure::malformed)?;
            return Err(refusal(ErrorCode::Unavailable, error));
        }
        _ => None,
    })
}

#[async_trait(?Send)]
impl Carrier for Stock {
    fn has_sessions(&self) -> bool {
        false
    }

    fn state(&self, marker: String) -> DialectState {
        DialectState::Stock { marker }
    }

    async fn run(&self, call: &Call<'_>, id: &LeaseId, request: &Request<'_>) -> Attempt<Pieces> {
        let body = json!({ "argv": request.argv() }).to_string();
        let route = format!("{id}/exec");
        Ok(pieces(send(call, Method::Post, &route, "application/json", body.as_bytes()).await?))
    }

    async fn upload(&self, call: &Call<'_>, id: &LeaseId, path: &str, bytes: &[u8]) -> Attempt<()> {
        let route = format!("{id}/file{path}");
        let mut response =
            send(call, Method::Put, &route, "application/octet-stream", bytes).await?;
        Ok(link::read_body(&mut response).await.map(drop)?)
    }

    async fn discard(&self, call: &Call<'_>, id: &LeaseId) -> crate::error::Result<()> {
        let attempt = async || match send(call, Method::Delete, id.as_str(), "", &[]).await {
            // The bridge looks for a container even to destroy it, and needs a new one only when
            // the sandbox has none.
            Err(failure) if failure.is(ErrorCode::NoCapacity) => Ok(()),
            other => other.map(drop),
        };
        link::persist(call, RetryLimit::OLDER_BRIDGE, attempt)
            .await
            .map_err(|failure| failure.into_error(call))
    }
}
