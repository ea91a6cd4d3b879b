//! The proxy's own answers.

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Response, StatusCode, header};
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use hyper::ext::ReasonPhrase;

/// An answer from a host, or from the proxy.
pub type Answer = Response<Either<Incoming, Full<Bytes>>>;

/// Why a request was not passed on. It names a host at most, never a path or a value.
#[derive(Clone)]
pub struct Refusal {
    pub status: StatusCode,
    pub message: String,
}

impl Refusal {
    pub fn blocked(message: String) -> Self {
        Self { status: StatusCode::FORBIDDEN, message }
    }

    pub fn malformed(problem: &str) -> Self {
        Self { status: StatusCode::BAD_REQUEST, message: format!("The sandbox's proxy {problem}") }
    }

    pub fn unreachable(host: &str, port: u16, cause: impl std::fmt::Display) -> Self {
        let message = format!("The sandbox's proxy could not reach {host}:{port}: {cause}");
        Self { status: StatusCode::BAD_GATEWAY, message }
    }

    /// The message is the reason phrase too, which is all that many clients show.
    pub fn into_answer(self) -> Answer {
        let mut answer = Response::new(Either::Right(format!("{}\n", self.message).into()));
        *answer.status_mut() = self.status;
        let plain = HeaderValue::from_static("text/plain; charset=utf-8");
        answer.headers_mut().insert(header::CONTENT_TYPE, plain);
        if let Ok(reason) = ReasonPhrase::try_from(self.message) {
            answer.extensions_mut().insert(reason);
        }
        answer
    }
}

/// Whether the client that sent this CONNECT would show only the status code of a refusal, as
/// libcurl and Node's `fetch` do. Those do show why a request inside the tunnel is refused.
pub fn hides_refusals(connect: &HeaderMap) -> bool {
    let value = |name| connect.get(name).and_then(|it: &HeaderValue| it.to_str().ok());
    match value(header::USER_AGENT) {
        Some(agent) => ["curl/", "git/", "cargo"].iter().any(|it| agent.starts_with(it)),
        None => value(header::CONNECTION) == Some("close"),
    }
}
