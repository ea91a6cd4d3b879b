//! What passes over the simulated network.

use std::str::FromStr;

use bridge_leases::Response;
use bridge_wire::error::{ErrorBody, ErrorCode};
use plugin::platform::Method;
use serde_json::Value;

use crate::runner::Outgoing;

pub type Answer<T = Reply> = Result<T, ErrorBody>;

#[derive(Clone)]
pub struct Message {
    pub method: Method,
    pub path: String,
    pub body: Vec<u8>,
    pub is_whole: bool,
}

impl Message {
    pub fn query<T: FromStr>(&self, key: &str) -> Option<T> {
        self.path
            .split(['?', '&'])
            .find_map(|pair| pair.strip_prefix(key)?.strip_prefix('=')?.parse().ok())
    }
}

pub struct Reply {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub retry_after: Option<u64>,
    pub bytes: Vec<u8>,
    pub stream: Option<Outgoing>,
}

impl Reply {
    pub fn foreign(status: u16, page: &str, retry_after: Option<u64>) -> Self {
        Self { status, headers: Vec::new(), retry_after, bytes: page.into(), stream: None }
    }

    pub fn json(body: Value) -> Self {
        Self::foreign(200, &body.to_string(), None)
    }
}

pub fn refusal(code: ErrorCode) -> ErrorBody {
    ErrorBody::new(code, format!("{code:?}"))
}

impl From<Response> for Reply {
    fn from(Response { status, body, retry_after }: Response) -> Self {
        Self::foreign(status, &body, retry_after.map(u64::from))
    }
}
