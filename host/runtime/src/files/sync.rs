//! The WIT's `files`: a transfer, which is made again if another format may succeed.

use tokio::sync::oneshot;

use super::transfer::{Offer, Transfer};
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
        loop {
            let (give, mut successor) = oneshot::channel();
            let result = self.carry(lease, Offer::new(|| transfer.start(give)), follow_ups).await;
            let Ok(next) = successor.try_recv() else { return result };
            transfer = next;
        }
    }

    pub(super) async fn carry_restore(
        &self,
        lease: &Lease,
        offer: Offer,
        step: Option<u64>,
    ) -> Result<()> {
        Ok(invoke!(self, self.usual_limit(), history.call_restore(lease; offer, step))?)
    }

    pub(super) async fn carry(
        &self,
        lease: &Lease,
        offer: Offer,
        follow_ups: &[FollowUp],
    ) -> Result<Totals> {
        Ok(invoke!(self, self.usual_limit(), files.call_sync(lease; offer, follow_ups))?)
    }
}
