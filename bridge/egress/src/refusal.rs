//! The gateway's own answers.

use bytes::Bytes;
use http::{HeaderValue, Response, StatusCode, header};
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use hyper::ext::ReasonPhrase;

/// An answer from a host, or from the gateway.
pub type Answer = Response<Either<Incoming, Full<Bytes>>>;

/// Why a request was not passed on. It names a host at most, never a path or a value.
#[derive(Clone)]
pub struct Refusal {
    status: StatusCode,
    message: String,
}

impl Refusal {
    pub fn blocked(message: String) -> Self {
        Self { status: StatusCode::FORBIDDEN, message }
    }

    pub fn malformed(problem: &str) -> Self {
        Self {
            status: StatusCode::BAD_REQUEST,
            message: format!("The sandbox's gateway {problem}"),
        }
    }

    pub fn unreachable(host: &str, port: u16, cause: impl std::fmt::Display) -> Self {
        let message = format!("The sandbox's gateway could not reach {host}:{port}: {cause}");
        Self { status: StatusCode::BAD_GATEWAY, message }
    }

    /// Whether the rules forbid it, and nothing failed.
    pub fn is_block(&self) -> bool {
        self.status == StatusCode::FORBIDDEN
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
