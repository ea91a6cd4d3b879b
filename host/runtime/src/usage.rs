//! The WIT's `usage`.

use crate::bindings::{Grouping, UsageReport};
use crate::environment::{Environment, RESUME_LIMIT, invoke};
use crate::error::Result;

impl Environment {
    /// What the bridge's sandboxes have cost, from the start of the UTC day that `since_ms` is in.
    pub async fn usage(&self, since_ms: u64, by: Grouping) -> Result<UsageReport> {
        Ok(invoke!(self, RESUME_LIMIT, usage.call_report(since_ms, by))?)
    }
}
