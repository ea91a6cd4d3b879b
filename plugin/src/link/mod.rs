//! HTTP to the bridge, for every dialect: credentials, what a failure means, and when to try again.

mod edge;
mod failure;
mod reply;
mod retry;

use std::time::Duration;

use bridge_wire::command::HEARTBEAT_MS;
use futures_lite::FutureExt;

pub use edge::Foreign;
pub use failure::{Attempt, Failure, refusal};
pub use reply::{is_ours, read_body, retry_after};
pub use retry::{Retry, RetryLimit};

use crate::call::Call;
use crate::platform::{Method, NetError, Request};

/// Some firewalls turn away a client that has no name.
const USER_AGENT: &str = concat!("evermore-cloudflare-sandbox/", env!("CARGO_PKG_VERSION"));
/// Below this, a request could never be answered, however often it was repeated.
const MIN_SILENCE: Duration = Duration::from_millis(250);

/// The silence after which a connection counts as dead: three missed heartbeats, or
/// `bridgeRequestTimeoutMs` if that is less.
pub fn silence_limit(call: &Call) -> Duration {
    let timeout = Duration::from_millis(call.config.bridge_request_timeout_ms.0);
    timeout.clamp(MIN_SILENCE, Duration::from_millis(3 * HEARTBEAT_MS))
}

/// What takes a request past Cloudflare Access, if the bridge is behind that.
pub fn access_headers(call: &Call) -> Vec<(&'static str, String)> {
    match (&call.config.access_client_id, &call.config.access_client_secret) {
        (Some(id), Some(secret)) => vec![
            ("cf-access-client-id", id.0.clone()),
            ("cf-access-client-secret", secret.expose().into()),
        ],
        _ => Vec::new(),
    }
}

/// A request with everything but the token. `path` starts at the bridge's root.
pub fn anonymous_request<'a>(call: &'a Call, method: Method, path: &str) -> Request<'a> {
    let url = &call.config.bridge_base_url;
    let mut headers = vec![("user-agent", USER_AGENT.to_owned())];
    headers.extend(access_headers(call));
    Request {
        method,
        secure: url.secure,
        authority: &url.authority,
        path: format!("{}{path}", url.base_path),
        headers,
        body: &[],
        silence: silence_limit(call).min(call.time_left().max(MIN_SILENCE)),
    }
}

/// A request with the token.
pub fn request<'a>(call: &'a Call, method: Method, path: &str) -> Request<'a> {
    let mut request = anonymous_request(call, method, path);
    request
        .headers
        .push(("authorization", format!("Bearer {}", call.config.bridge_auth_token.expose())));
    request
}

/// Gives a request its body. One that is empty has no type.
pub fn with_body<'a>(mut request: Request<'a>, content_type: &str, body: &'a [u8]) -> Request<'a> {
    request.headers.extend((!body.is_empty()).then(|| ("content-type", content_type.into())));
    Request { body, ..request }
}

/// Gives `work` until the call's deadline. A limit on silence is not enough for that, since a reply
/// may trickle, or fall silent late.
pub async fn in_time<T>(call: &Call<'_>, work: impl Future<Output = Attempt<T>>) -> Attempt<T> {
    let overdue = async {
        loop {
            // The deadline can move, so it is looked at again.
            call.platform.sleep(call.time_left().clamp(MIN_SILENCE, silence_limit(call))).await;
            if call.time_left().is_zero() {
                return Err(NetError::Silent.into());
            }
        }
    };
    work.or(overdue).await
}

/// Runs `attempt` until it succeeds, fails for good, or `limit` runs out. Only for requests
/// that may be repeated.
pub async fn persist<T>(
    call: &Call<'_>,
    limit: RetryLimit,
    mut attempt: impl AsyncFnMut() -> Attempt<T>,
) -> Attempt<T> {
    let mut retry = Retry::new(limit);
    loop {
        match in_time(call, attempt()).await {
            Ok(value) => return Ok(value),
            Err(failure) => retry.pause(call, failure).await?,
        }
    }
}
