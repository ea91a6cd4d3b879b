//! The WIT's `history`. A restore is a transfer, and goes through a [`Connection`](crate::Connection).

use std::ops::Range;

use crate::bindings::{ChainLog, Lease, Timeline};
use crate::environment::{Environment, invoke};
use crate::error::Result;

impl Environment {
    /// `id` is a lease's whole id.
    pub async fn list_steps(&self, id: &str) -> Result<Timeline> {
        Ok(invoke!(self, self.usual_limit(), history.call_list_steps(id))?)
    }

    pub async fn read_log(
        &self,
        id: &str,
        chain: u64,
        log: ChainLog,
        range: Range<u64>,
    ) -> Result<Vec<u8>> {
        let offset = range.start;
        let length = range.end - range.start;
        Ok(invoke!(
            self,
            self.usual_limit(),
            history.call_read_log(id, chain, log, offset, length)
        )?)
    }

    /// Deletes the steps that have outlasted a sandbox of this lease.
    pub async fn discard_history(&self, lease: &Lease) -> Result<()> {
        Ok(invoke!(self, self.usual_limit(), history.call_discard(lease))?)
    }
}
