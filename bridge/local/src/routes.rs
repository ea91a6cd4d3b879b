//! The bridge's front door: who may come in, and the moving of their requests' bytes.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::extract::State;
use axum::http::header::{AUTHORIZATION, HOST};
use axum::http::{HeaderMap, HeaderValue, Method};
use axum::response::{IntoResponse, Response};
use bridge_leases::routes::{self, Head, Route};
use bridge_leases::{Action, Reply, Request};
use bridge_runner::lock;
use bridge_wire::command::HEARTBEAT_MS;
use bridge_wire::egress::SECRETS_HEADER;
use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::ids::LeaseId;
use bridge_wire::{BRIDGE_HEADER, PROTOCOL, body, ingress, preview};

use crate::leases::{Leases, no_sandbox};
use crate::replies::{JSON, http};
use crate::sandbox::within;
use crate::visits;

/// A body up to this size takes no time worth counting to send.
const SMALL_BODY_BYTES: u64 = 4096;

pub struct Routes {
    pub leases: Arc<Leases>,
    pub token: String,
    pub second_token: Option<String>,
    pub certificate: Option<ingress::Certificate>,
    /// When the last request with a good token came. A visitor's keeps a sandbox awake instead.
    pub last_request: Mutex<Instant>,
}

/// The lease core knows the routes, so that both bridges have the same.
pub fn router(routes: Arc<Routes>) -> Router {
    Router::new().fallback(answer).with_state(routes)
}

async fn answer(State(routes): State<Arc<Routes>>, request: axum::extract::Request) -> Response {
    if let Some(visit) = routes.visit(request.headers()) {
        return visits::serve(&routes.leases, visit, request).await;
    }
    let dialect = routes::dialect(request.uri().path());
    let response = routes.serve(request).await;
    let mut response =
        response.unwrap_or_else(|error| json(bridge_leases::Response::refusal(error, dialect)));
    response.headers_mut().insert(BRIDGE_HEADER, PROTOCOL.into());
    response
}

fn json(response: bridge_leases::Response) -> Response {
    http(response, JSON)
}

fn text(value: &HeaderValue) -> String {
    String::from_utf8_lossy(value.as_bytes()).into()
}

impl Routes {
    fn visit(&self, headers: &HeaderMap) -> Option<routes::Visit> {
        // Asked first, so that a command's headers are not copied for nothing.
        let has_pass = headers.contains_key(ingress::HEADER);
        let host = headers.get(HOST)?.to_str().ok();
        let host = host.filter(|it| has_pass || preview::parse_host(it).is_some())?;
        let passed =
            headers.iter().filter(|(name, it)| *name != AUTHORIZATION || !self.has_token(it));
        routes::visit(host, passed.map(|(name, value)| (name.to_string(), text(value))).collect())
    }

    async fn serve(&self, request: axum::extract::Request) -> Result<Response, ErrorBody> {
        let (parts, mut body) = request.into_parts();
        self.authenticate(&parts.headers)?;
        let leases = &self.leases;
        let uri = &parts.uri;
        let head = Head {
            method: parts.method.to_string(),
            path: uri.path().into(),
            secrets: parts.headers.get(SECRETS_HEADER).map(text),
            query: uri.query().unwrap_or_default().into(),
            random: bridge_runner::random(),
        };
        let mut route = routes::route(&head, None);
        loop {
            return Ok(json(match route {
                Route::Respond(response) => response,
                Route::ReadBody { limit } | Route::ReadField { limit, .. } => {
                    let bytes = bridge_http::read_body(body, limit).await?;
                    route = routes::route(&head, Some(&bytes));
                    body = bytes.into();
                    continue;
                }
                Route::Health => {
                    let live_leases = leases.running().len() as u32;
                    routes::health(&leases.policy, live_leases, self.certificate.clone())
                }
                Route::List(listing) => {
                    leases.inherit().await;
                    leases.page(&listing)
                }
                Route::ListSnapshots { prefix } => leases.snapshots(&prefix),
                Route::Usage(query) => leases.usage(query).await?,
                Route::Lease { id, request } => {
                    request
                        .acquire()
                        .map(|acquire| leases.launcher.check(&acquire.spec))
                        .transpose()?;
                    leases.inherit_if_unknown(&id).await;
                    leases.respond(&id, request).await?
                }
                Route::Relay { id, request, path, limit } => {
                    body::check_size(body.size_hint().lower(), limit)?;
                    leases.inherit_if_unknown(&id).await;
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
            Reply::Respond(response) => return Ok(json(response)),
            Reply::Log { chain, log, offset, length } => {
                let bytes = self.leases.read_log(id, (chain, log), offset, length).await?;
                return Ok(bytes.into_response());
            }
            _ => return Err(no_sandbox()),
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
            Reply::Respond(response) => Ok(json(response)),
            _ => answer,
        }
    }

    /// Whether an `Authorization` header has one of this bridge's tokens.
    fn has_token(&self, header: &HeaderValue) -> bool {
        let given = header.as_bytes().split_at_checked("Bearer ".len());
        let given = given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"Bearer "));
        let given = given.map_or(&[][..], |(_, token)| token.trim_ascii());
        let matches = |token: &str| bridge_http::is_secret(given, token.trim());
        matches(&self.token) | matches(self.second_token.as_deref().unwrap_or_default())
    }

    fn authenticate(&self, headers: &HeaderMap) -> Result<(), ErrorBody> {
        let known = headers.get(AUTHORIZATION).is_some_and(|header| self.has_token(header));
        if !known || self.token.trim().is_empty() {
            return Err(ErrorBody::new(ErrorCode::Unauthorized, "the token is wrong or missing")
                .with_hint("send the BRIDGE_AUTH_TOKEN that the bridge was started with"));
        }
        *lock(&self.last_request) = Instant::now();
        Ok(())
    }
}
