//! The WIT's `files`: a transfer, which is made again if another format may succeed.

use super::transfer::Transfer;
use crate::bindings::{FollowUp, Lease, Totals};
use crate::environment::{Environment, invoke};
use crate::error::Result;

impl Environment {
    pub async fn sync(
        &self,
        lease: &Lease,
        mut transfer: Transfer,
        follow_ups: &[FollowUp],
    ) -> Result<Totals> {
        let mut successor = transfer.successor();
        let result = self.sync_once(lease, transfer, follow_ups).await;
        match successor.try_recv() {
            Ok(transfer) => self.sync_once(lease, transfer, follow_ups).await,
            Err(_) => result,
        }
    }

    async fn sync_once(
        &self,
        lease: &Lease,
        transfer: Transfer,
        follow_ups: &[FollowUp],
    ) -> Result<Totals> {
        Ok(invoke!(self, self.usual_limit(), files.call_sync(lease; transfer, follow_ups))?)
    }
}
