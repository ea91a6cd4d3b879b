//! HTTP responses, as each kind of client expects them.

use bridge_wire::error::{ErrorBody, ErrorCode};
use serde::{Deserialize, Serialize};
use serde_json::json;

/// Which routes a client speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub enum Dialect {
    Current,
    /// The 0.1 plugin, which names no generation, renews nothing and repeats nothing.
    V1,
}

/// A whole response with a JSON body.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS), ts(rename = "CoreResponse"))]
pub struct Response {
    pub status: u16,
    pub body: String,
    /// The seconds for `Retry-After`.
    pub retry_after: Option<u32>,
}

impl Response {
    pub fn ok(body: &impl Serialize) -> Self {
        let body = serde_json::to_string(body).expect("a reply is plain data");
        Self { status: 200, body, retry_after: None }
    }

    pub(crate) fn done() -> Self {
        Self::ok(&json!({}))
    }

    pub fn refusal(error: ErrorBody, dialect: Dialect) -> Self {
        let error = if dialect == Dialect::V1 { error.for_0_1() } else { error };
        if dialect == Dialect::V1 && error.error == ErrorCode::LeaseLost {
            let body = json!({ "error": "sandbox_state_lost", "message": error.message });
            return Self { status: 409, ..Self::ok(&body) };
        }
        let retry_after = error.error.is_passing().then_some(1);
        Self { status: error.error.status(), retry_after, ..Self::ok(&error) }
    }
}
