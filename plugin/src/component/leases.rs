//! The export of `leases`, and its types.

use super::calls::{Reply, all, run, run_on};
use super::exports::Provider;
use crate::types::grant::Grant;
use crate::types::lease::Lease;
use crate::wit::{Disposal, Ending, LeaseRequest, leases as wit, types};
use crate::{forks, leases, runs, sleeping};

impl wit::Guest for Provider {
    fn acquire(call: types::Call, request: LeaseRequest) -> Reply<wit::Grant> {
        run(call, async |call| runs::acquire(call, &request).await).map(Into::into)
    }

    fn resume(call: types::Call, lease: types::Lease, request: LeaseRequest) -> Reply<wit::Grant> {
        run_on(call, lease, async |call, lease| runs::resume(call, lease, &request).await)
            .map(Into::into)
    }

    fn check(call: types::Call, lease: types::Lease, request: LeaseRequest) -> Reply<()> {
        run_on(call, lease, async |call, lease| leases::check(call, lease, &request).await)
    }

    fn fork(
        call: types::Call,
        lease: types::Lease,
        request: LeaseRequest,
        count: u32,
    ) -> Reply<Vec<wit::Grant>> {
        run_on(call, lease, async |call, lease| forks::fork(call, lease, &request, count).await)
            .map(all)
    }

    fn renew(call: types::Call, lease: types::Lease) -> Reply<Option<u64>> {
        run_on(call, lease, async |call, lease| leases::renew(call, lease).await)
    }

    fn holder(lease: types::Lease) -> Option<String> {
        leases::holder(&Lease::from_stored(&lease.id, &lease.metadata).ok()?)
    }

    fn sleep(call: types::Call, lease: types::Lease, force: bool) -> Reply<()> {
        run_on(call, lease, async |call, lease| sleeping::sleep(call, lease, force).await)
    }

    fn finish(call: types::Call, lease: types::Lease, disposal: Disposal) -> Reply<Ending> {
        run_on(call, lease, async |call, lease| runs::finish(call, lease, disposal).await)
    }

    fn realize_workspace(
        call: types::Call,
        lease: types::Lease,
        fallback: Option<String>,
    ) -> Reply<String> {
        run_on(call, lease, async |call, lease| {
            leases::realize_workspace(call, lease, fallback.as_deref()).await
        })
    }
}

impl From<Grant> for wit::Grant {
    fn from(Grant { lease, expires_at, renew_in_ms }: Grant) -> Self {
        Self { lease: lease.into(), expires_at, renew_in_ms }
    }
}
