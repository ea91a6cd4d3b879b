//! The bridge's front door: who may come in, and the moving of their requests' bytes.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::extract::State;
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE, RETRY_AFTER};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use bridge_leases::routes::{self, Head, Route};
use bridge_leases::{Action, Reply, Request};
use bridge_runner::lock;
use bridge_wire::command::HEARTBEAT_MS;
use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::ids::LeaseId;
use bridge_wire::{BRIDGE_HEADER, PROTOCOL, body};

use crate::leases::Leases;
use crate::sandbox::within;

/// A body up to this size takes no time worth counting to send.
const SMALL_BODY_BYTES: u64 = 4096;

pub struct Routes {
    pub leases: Arc<Leases>,
    pub token: String,
    pub second_token: Option<String>,
    /// When the last request with a good token came.
    pub last_request: Mutex<Instant>,
}

/// The lease core knows the routes, so that both bridges have the same.
pub fn router(routes: Arc<Routes>) -> Router {
    Router::new().fallback(answer).with_state(routes)
}

async fn answer(State(routes): State<Arc<Routes>>, request: axum::extract::Request) -> Response {
    let dialect = routes::dialect(request.uri().path());
    let response = routes.serve(request).await;
    let mut response =
        response.unwrap_or_else(|error| http(bridge_leases::Response::refusal(error, dialect)));
    response.headers_mut().insert(BRIDGE_HEADER, PROTOCOL.into());
    response
}

fn http(response: bridge_leases::Response) -> Response {
    let status = StatusCode::from_u16(response.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let retry_after = response.retry_after.map(|seconds| [(RETRY_AFTER, seconds.to_string())]);
    (status, [(CONTENT_TYPE, "application/json")], retry_after, response.body).into_response()
}

impl Routes {
    async fn serve(&self, request: axum::extract::Request) -> Result<Response, ErrorBody> {
        let (parts, mut body) = request.into_parts();
        self.authenticate(&parts.headers)?;
        let (leases, uri) = (&self.leases, &parts.uri);
        let head = Head {
            method: parts.method.to_string(),
            path: uri.path().into(),
            query: uri.query().unwrap_or_default().into(),
            random: bridge_runner::random(),
        };
        let mut route = routes::route(&leases.policy, &head, None);
        loop {
            return Ok(http(match route {
                Route::Respond(response) => response,
                Route::ReadBody { limit } | Route::ReadField { limit, .. } => {
                    let bytes = bridge_http::read_body(body, limit).await?;
                    route = routes::route(&leases.policy, &head, Some(&bytes));
                    body = bytes.into();
                    continue;
                }
                Route::Health => routes::health(&leases.policy, leases.live_count() as u32),
                Route::List(listing) => leases.page(&listing),
                Route::Lease { id, request } => {
                    request
                        .acquire()
                        .map(|acquire| leases.launcher.check(&acquire.spec))
                        .transpose()?;
                    response_in(leases.ask(&id, request).await)?
                }
                Route::Relay { id, request, path, limit } => {
                    body::check_size(body.size_hint().lower(), limit)?;
                    return self.relay(&id, request, parts.method, &path, body).await;
                }
            }));
        }
    }

    async fn relay(
        &self,
        id: &LeaseId,
        request: Request,
        method: Method,
        path: &str,
        body: Body,
    ) -> Result<Response, ErrorBody> {
        let (generation, holder) = match self.leases.ask(id, request.clone()).await {
            Reply::Relay { generation, holder, .. } => (generation, holder),
            other => return response_in(other).map(http),
        };
        // A runner answers within a heartbeat of having the body. A slow upload is the client's to
        // time, and so is a 0.1 command, whose answer is its result.
        let limit = match body.size_hint().exact() {
            Some(..=SMALL_BODY_BYTES) if request.dialect == bridge_leases::Dialect::Current => {
                Duration::from_millis(HEARTBEAT_MS + 2_000)
            }
            _ => Duration::MAX,
        };
        let sandbox = self.leases.sandbox(id).ok_or_else(no_sandbox)?;
        let answer = within(limit, sandbox.runner.forward(method, path, holder, body)).await;
        let action = match &answer {
            Ok(response) if response.status().as_u16() < 400 => return answer,
            Ok(response) => Action::RelayFailed {
                status: Some(response.status().as_u16()),
                cause: String::new(),
            },
            Err(error) => Action::RelayFailed { status: None, cause: error.message.clone() },
        };
        let target = bridge_leases::Target { generation: Some(generation), ..request.target };
        match self.leases.ask(id, Request { action, target, ..request }).await {
            Reply::Respond(response) => Ok(http(response)),
            _ => answer,
        }
    }

    fn authenticate(&self, headers: &HeaderMap) -> Result<(), ErrorBody> {
        let header = headers.get(AUTHORIZATION).map(|it| it.as_bytes());
        let given = header.and_then(|value| value.split_at_checked("Bearer ".len()));
        let given = given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"Bearer "));
        let given = given.map_or(&[][..], |(_, token)| token.trim_ascii());
        let matches = |token: &str| bridge_http::is_secret(given, token.trim());
        let known =
            matches(&self.token) | matches(self.second_token.as_deref().unwrap_or_default());
        if !known || self.token.trim().is_empty() {
            return Err(ErrorBody::new(ErrorCode::Unauthorized, "the token is wrong or missing")
                .with_hint("send the BRIDGE_AUTH_TOKEN that the bridge was started with"));
        }
        *lock(&self.last_request) = Instant::now();
        Ok(())
    }
}

fn response_in(reply: Reply) -> Result<bridge_leases::Response, ErrorBody> {
    match reply {
        Reply::Respond(response) => Ok(response),
        _ => Err(no_sandbox()),
    }
}

fn no_sandbox() -> ErrorBody {
    ErrorBody::new(ErrorCode::Unavailable, "the lease's sandbox has just gone")
}
