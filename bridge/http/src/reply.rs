//! Replies and refusals.

use axum::http::header::{CONNECTION, CONTENT_TYPE, RETRY_AFTER};
use axum::http::{HeaderValue, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use bridge_wire::error::{ErrorBody, ErrorCode};
use serde::Serialize;

/// What a handler returns. `?` turns an [`ErrorBody`] into its [`Refusal`].
pub type Answer<T = Response> = Result<T, Refusal>;

/// An error as a reply, with the status that goes with its code.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Refusal(#[from] pub ErrorBody);

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let code = self.0.error;
        let status = StatusCode::from_u16(code.status()).expect("a valid status");
        let retry = code.is_passing().then_some([(RETRY_AFTER, "1")]);
        // The rest of such a body is not read, so no other request can follow it.
        let last = (code == ErrorCode::TooLarge).then_some([(CONNECTION, "close")]);
        (status, retry, last, json(&self.0)).into_response()
    }
}

pub fn json(value: &impl Serialize) -> Response {
    let body = serde_json::to_vec(value).expect("a reply is plain data");
    ([(CONTENT_TYPE, HeaderValue::from_static("application/json"))], body).into_response()
}

/// The handler for a router's `fallback` and its `method_not_allowed_fallback`.
pub async fn no_route(method: Method, uri: Uri) -> Refusal {
    let message = format!("there is no route {method} {:.200}", uri.path());
    Refusal(ErrorBody::new(ErrorCode::NotFound, message))
}
