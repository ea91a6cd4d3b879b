//! The 0.1 bridge's requests and replies.

use async_trait::async_trait;
use bridge_wire::PREFIX_V1;
use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::ids::LeaseId;
use futures_lite::{StreamExt, stream};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::call::Call;
use crate::dialect::older;
use crate::dialect::wrapper::{Carrier, Piece, Pieces, Request};
use crate::link::{self, Attempt, Failure, RetryLimit, refusal};
use crate::platform::{self, Method, Response};
use crate::types::lease::{Brand, DialectState};

/// The bridge's own limit for each of its commands. Should that fire in the default session, the
/// bridge destroys the sandbox, so it is far more than any of them takes.
const BRIDGE_TIMEOUT_MS: u64 = 600_000;
/// How Cloudflare says that it has no container to give just now.
const NO_CAPACITY: [&str; 4] =
    ["no container instance", "no instance", "maximum number of running", "provisioning"];

pub struct V1 {
    brand: Brand,
    pub(super) prefix: &'static str,
    /// The headers for the environment, the issue and the run.
    id_headers: [&'static str; 3],
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Health {
    pub bridge_version: String,
    #[serde(rename = "provider")]
    _provider: IgnoredAny,
    /// Whether one of our own bridges answered.
    #[serde(skip)]
    pub is_ours: bool,
}

impl V1 {
    pub const EVERMORE: Self = Self {
        brand: Brand::Evermore,
        prefix: PREFIX_V1,
        id_headers: ["x-evermore-environment-id", "x-evermore-issue-id", "x-evermore-run-id"],
    };
    pub const PAPERCLIP: Self = Self {
        brand: Brand::Paperclip,
        prefix: "/api/paperclip-sandbox/v1",
        id_headers: ["x-paperclip-environment-id", "x-paperclip-issue-id", "x-paperclip-run-id"],
    };

    fn request<'a>(
        &self,
        call: &'a Call,
        method: Method,
        route: &str,
        run: Option<&str>,
    ) -> platform::Request<'a> {
        let mut request = link::request(call, method, &format!("{}{route}", self.prefix));
        let ids = [Some(call.environment_id.as_str()), call.issue_id.as_deref(), run];
        let fits = |id: &&str| !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_graphic());
        for (name, id) in self.id_headers.into_iter().zip(ids) {
            request.headers.extend(id.filter(fits).map(|id| (name, id.to_owned())));
        }
        request
    }

    pub(super) async fn post(
        &self,
        call: &Call<'_>,
        route: &str,
        body: &Value,
    ) -> Attempt<Response> {
        let text = body.to_string();
        let request = self.request(call, Method::Post, route, body["runId"].as_str());
        let request = link::with_body(request, "application/json", text.as_bytes());
        older::send(call, older::unhurried(call, request), error).await
    }

    pub async fn health(&self, call: &Call<'_>, limit: RetryLimit) -> Attempt<Health> {
        link::persist(call, limit, async || {
            let request = self.request(call, Method::Get, "/health", None);
            let response = older::send(call, request, error).await?;
            let is_ours = link::is_ours(&response)?;
            Ok(Health { is_ours, ..older::read(response).await? })
        })
        .await
    }
}

/// A body with the settings that acquire and resume take, and `more`.
pub(super) fn settings(call: &Call, cwd: &str, mut more: Value) -> Value {
    let config = &call.config;
    more["requestedCwd"] = cwd.into();
    more["keepAlive"] = config.keep_alive.0.into();
    more["sleepAfter"] = json!(config.sleep_after);
    more["normalizeId"] = config.normalize_id.0.into();
    more["sessionStrategy"] = strategy(config.session_strategy.is_named()).into();
    more["sessionId"] = config.session_id.0.as_str().into();
    more["timeoutMs"] = config.timeout_ms.0.max(BRIDGE_TIMEOUT_MS / 2).into();
    more
}

fn strategy(named: bool) -> &'static str {
    if named { "named" } else { "default" }
}

/// An unknown route is no error of this bridge's: it is one of the other brand.
pub(super) fn error(status: u16, body: &[u8]) -> Option<ErrorBody> {
    #[derive(Deserialize)]
    struct Body {
        error: String,
        message: String,
    }
    let Body { error, message } = serde_json::from_slice(body).ok()?;
    let text = message.to_ascii_lowercase();
    let code = match (status, error.as_str()) {
        (400, "invalid_request") => ErrorCode::InvalidRequest,
        (401, "unauthorized") => ErrorCode::Unauthorized,
        (409, "sandbox_state_lost") => ErrorCode::LeaseLost,
        (503, "capacity_exceeded") => ErrorCode::NoCapacity,
        (500, "internal_error") if NO_CAPACITY.iter().any(|mark| text.contains(mark)) => {
            ErrorCode::NoCapacity
        }
        (500, "internal_error") => ErrorCode::InternalError,
        _ => return None,
    };
    Some(ErrorBody::new(code, message))
}

#[async_trait(?Send)]
impl Carrier for V1 {
    fn has_sessions(&self) -> bool {
        true
    }

    fn state(&self, marker: String) -> DialectState {
        DialectState::V1 { brand: self.brand, marker }
    }

    async fn run(&self, call: &Call<'_>, id: &LeaseId, exec: &Request<'_>) -> Attempt<Pieces> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Outcome {
            timed_out: bool,
            stdout: String,
            stderr: String,
        }
        let argv = exec.argv();
        let body = json!({
            "providerLeaseId": id,
            "command": argv[0],
            "args": argv[1..],
            "cwd": "/",
            "env": {},
            "stdin": exec.stdin,
            "timeoutMs": BRIDGE_TIMEOUT_MS,
            // A streamed command can hang before it starts.
            "streamOutput": false,
            "sessionStrategy": strategy(exec.session.is_some()),
            "sessionId": exec.session.as_ref().unwrap_or(&call.config.session_id.0),
        });
        // Whatever goes wrong between the bridge and its container is worth asking about again.
        let mut response =
            self.post(call, "/exec", &body).await.map_err(|failure| match failure {
                Failure::Bridge { body, .. } if body.error == ErrorCode::InternalError => {
                    refusal(ErrorCode::Unavailable, body.message)
                }
                other => other,
            })?;
        let outcome = serde_json::from_slice(&link::read_body(&mut response).await?);
        let Outcome { timed_out, stdout, stderr } = outcome.map_err(Failure::malformed)?;
        if timed_out {
            return Err(refusal(ErrorCode::Unavailable, stderr));
        }
        let pieces = [Piece::Stdout(stdout.into()), Piece::Stderr(stderr.into()), Piece::Exit];
        Ok(stream::iter(pieces.map(Ok)).boxed_local())
    }

    async fn discard(&self, call: &Call<'_>, id: &LeaseId) -> crate::error::Result<()> {
        let route = format!("/leases/{id}");
        let attempt = async || {
            let request = self.request(call, Method::Delete, &route, None);
            older::read(older::send(call, older::unhurried(call, request), error).await?).await
        };
        let done = link::persist::<IgnoredAny>(call, RetryLimit::OLDER_BRIDGE, attempt).await;
        done.map(drop).map_err(|failure| failure.into_error(call))
    }
}
