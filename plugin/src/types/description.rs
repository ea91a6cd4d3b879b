//! What a bridge is, and what it can do.

use crate::error::Error;

/// See WIT's `bridge`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description {
    pub kind: String,
    pub version: Option<String>,
    pub capabilities: Vec<String>,
    pub limitations: Vec<Error>,
}
