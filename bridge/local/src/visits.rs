//! Moves a visitor's bytes to a sandbox's port and back, holding none of them up.

use std::sync::Arc;

use axum::extract::Request;
use axum::http::header::{CACHE_CONTROL, HOST, UPGRADE};
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use axum::response::Response;
use bridge_leases::routes::{Visit, visit_page};
use bridge_leases::{Dialect, Reply};
use bridge_wire::error::ErrorBody;
use bridge_wire::runner::REFUSAL_HEADER;
use bridge_wire::{BRIDGE_HEADER, MAX_BODY_BYTES, PROTOCOL, preview};

use crate::leases::{Leases, no_sandbox};
use crate::replies::{HTML, http};

const FORWARDED_HOST: &str = "x-forwarded-host";
const FORWARDED_PROTO: &str = "x-forwarded-proto";

type Refusal = bridge_leases::Response;

/// A visitor such as `nc` may. A browser never does, so what a closed tab had open ends at once. An
/// upgraded connection passes its end on to the server instead.
pub fn may_half_close(headers: &HeaderMap) -> bool {
    let host = headers.get(HOST).and_then(|host| host.to_str().ok());
    host.and_then(preview::parse_host).is_some()
        && !headers.contains_key("sec-fetch-dest")
        && !headers.contains_key(UPGRADE)
}

pub async fn serve(leases: &Arc<Leases>, visit: Visit, request: Request) -> Response {
    pass_on(leases, visit, request).await.unwrap_or_else(|refusal| {
        let mut page = http(visit_page(&refusal), HTML);
        page.headers_mut().insert(BRIDGE_HEADER, PROTOCOL.into());
        page.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
        page
    })
}

async fn pass_on(
    leases: &Arc<Leases>,
    visit: Visit,
    mut request: Request,
) -> Result<Response, Refusal> {
    let (id, asked) = match leases.ask(&visit.id, visit.request.clone()).await {
        Reply::Redirect { id, request } => (id, *request),
        Reply::Relay { .. } => (visit.id, visit.request),
        other => return Err(refusal_in(other)),
    };
    let tasks = leases.visitors(&id, visit.port);
    let sandbox = match leases.ask(&id, asked).await {
        Reply::Relay { .. } => leases.sandbox(&id).ok_or_else(|| refusal(no_sandbox()))?,
        other => return Err(refusal_in(other)),
    };
    *request.headers_mut() = forwarded(visit.headers);
    let visitor = hyper::upgrade::on(&mut request);
    let mut response = sandbox.runner.visit(visit.port, request, &tasks).await.map_err(refusal)?;
    if response.headers().contains_key(REFUSAL_HEADER) {
        let status = response.status().as_u16();
        let body = bridge_http::read_body(response.into_body(), MAX_BODY_BYTES).await;
        let body = String::from_utf8_lossy(&body.map_err(refusal)?).into();
        return Err(Refusal { status, body, retry_after: None });
    }
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        tasks.spawn(bridge_http::join(visitor, hyper::upgrade::on(&mut response)));
    }
    Ok(response)
}

/// The visitor's headers, with those that say which address they came to.
fn forwarded(given: Vec<(String, String)>) -> HeaderMap {
    let parsed = |(name, value): (String, String)| {
        Some((HeaderName::try_from(name).ok()?, HeaderValue::try_from(value).ok()?))
    };
    let mut headers: HeaderMap = given.into_iter().filter_map(parsed).collect();
    if let Some(host) = headers.get(HOST).cloned() {
        headers.insert(FORWARDED_HOST, host);
    }
    // A preview's URL is plain HTTP on this bridge, so only a proxy in front of it knows of TLS.
    let is_secure = headers.get(FORWARDED_PROTO).is_some_and(|it| it == "https");
    headers.insert(
        FORWARDED_PROTO,
        HeaderValue::from_static(if is_secure { "https" } else { "http" }),
    );
    headers
}

fn refusal(error: ErrorBody) -> Refusal {
    Refusal::refusal(error, Dialect::Current)
}

fn refusal_in(reply: Reply) -> Refusal {
    match reply {
        Reply::Respond(response) => response,
        _ => refusal(no_sandbox()),
    }
}
