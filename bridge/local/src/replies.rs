//! The lease core's responses as HTTP.

use axum::http::StatusCode;
use axum::http::header::{CONTENT_TYPE, RETRY_AFTER};
use axum::response::{IntoResponse, Response};

pub const JSON: &str = "application/json";
pub const HTML: &str = "text/html; charset=utf-8";

pub fn http(response: bridge_leases::Response, content_type: &'static str) -> Response {
    let status = StatusCode::from_u16(response.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let retry_after = response.retry_after.map(|seconds| [(RETRY_AFTER, seconds.to_string())]);
    (status, [(CONTENT_TYPE, content_type)], retry_after, response.body).into_response()
}
