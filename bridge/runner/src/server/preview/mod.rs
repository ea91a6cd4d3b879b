//! Passing a visitor's request to a server in the sandbox, and its reply back, as they come.

mod headers;
mod replay;
mod server;
mod tls;
mod webpack;

use std::sync::Arc;

use axum::extract::Request;
use axum::http::header::{ACCEPT_ENCODING, CACHE_CONTROL, CONTENT_TYPE, REFERRER_POLICY, UPGRADE};
use axum::http::uri::PathAndQuery;
use axum::http::{StatusCode, Uri, Version};
use axum::response::{IntoResponse, Response};
use bridge_wire::error::ErrorBody;
use bridge_wire::preview;
use bridge_wire::runner::{PREVIEW_PATH, PREVIEW_PORT_HEADER};
use futures_util::FutureExt;
use hyper::upgrade;
use tokio::sync::Semaphore;

use self::headers::Site;
use self::server::{Failure, Place, Server};
use super::runner::Runner;

/// How many requests and WebSockets of previews may be open. Over HTTP/2, one page of a dev server
/// asks for hundreds of modules at once.
const MOST_VISITS: usize = 512;
static VISITS: Semaphore = Semaphore::const_new(MOST_VISITS);

/// An error is for the bridge. Any response is for the visitor.
pub async fn visit(runner: &Runner, mut request: Request) -> Result<Response, ErrorBody> {
    runner.check_unsealed()?;
    let port = request.headers().get(PREVIEW_PORT_HEADER);
    let port: u16 = port.and_then(|it| it.to_str().ok()?.parse().ok()).ok_or_else(|| {
        ErrorBody::invalid(format!("the header {PREVIEW_PORT_HEADER} must be a port's number"))
    })?;
    *request.uri_mut() = visitors_target(request.uri())?;
    if runner.ports.check(port).is_err() {
        return Ok(page(StatusCode::FORBIDDEN, &format!("Port {port} can't have a preview.")));
    }
    let Ok(place) = VISITS.try_acquire() else {
        let text = format!(
            "This sandbox's previews have {MOST_VISITS} connections open, which is their limit. \
             Close some tabs, and reload this page."
        );
        return Ok(page(StatusCode::SERVICE_UNAVAILABLE, &text));
    };
    Ok(exchange(runner, port, request, Arc::new(place))
        .await
        .unwrap_or_else(|failure| page(StatusCode::BAD_GATEWAY, &explain(failure, port))))
}

fn explain(failure: Failure, port: u16) -> String {
    let server = format!("The server on port {port} in this sandbox");
    match failure {
        Failure::NotListening => format!(
            "Nothing is listening on port {port} in this sandbox. Start your server there, and \
             reload this page."
        ),
        Failure::NoAnswer => format!(
            "{server} gave no answer in HTTP/1.1, with TLS or without. It may have stopped, or it \
             may expect another protocol."
        ),
        Failure::BodyWasLost => {
            format!("{server} has changed to HTTPS, and did not get this request. Send it again.")
        }
        Failure::NoCiphers => format!(
            "{server} gave no answer in HTTP. If it expects HTTPS, have it serve HTTP instead: \
             this sandbox's processor lacks the instructions that a preview needs for TLS."
        ),
    }
}

/// The path and the query, byte for byte as the visitor sent them.
fn visitors_target(uri: &Uri) -> Result<Uri, ErrorBody> {
    let whole = uri.path_and_query().map_or("", PathAndQuery::as_str);
    let rest = whole.strip_prefix(PREVIEW_PATH).unwrap_or(whole);
    let target = format!("/{}", rest.strip_prefix('/').unwrap_or(rest));
    PathAndQuery::try_from(target).map(Uri::from).map_err(ErrorBody::invalid)
}

async fn exchange(
    runner: &Runner,
    port: u16,
    mut request: Request,
    place: Place,
) -> Result<Response, Failure> {
    let site = Site::new(port, request.headers());
    let visitor = request.headers().contains_key(UPGRADE).then(|| upgrade::on(&mut request));
    let is_script = webpack::asks_for_script(&request);
    if is_script {
        // A compressed script could not be searched.
        request.headers_mut().remove(ACCEPT_ENCODING);
    }
    let server = Server {
        ports: &runner.ports,
        port,
        site: &site,
        upgrades: visitor.is_some(),
        place: &place,
    };
    let mut response = server.ask(request).await?;
    let visitor = visitor.filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS);
    site.pass_outward(response.headers_mut(), visitor.is_some());
    *response.version_mut() = Version::HTTP_11;
    if let Some(visitor) = visitor {
        let joined = bridge_http::join(visitor, upgrade::on(&mut response));
        tokio::spawn(joined.map(|()| drop(place)));
    }
    Ok(if is_script { webpack::redirect_client(response, port) } else { response })
}

fn page(status: StatusCode, text: &str) -> Response {
    let headers = [
        (CONTENT_TYPE, "text/html; charset=utf-8"),
        (CACHE_CONTROL, "no-store"),
        (REFERRER_POLICY, "same-origin"),
    ];
    (status, headers, preview::page(text)).into_response()
}
