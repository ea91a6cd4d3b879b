//! The export of `leases`, and its types.

use super::bindings::evermore::sandbox_provider::types;
use super::bindings::exports::evermore::sandbox_provider::leases as wit;
use super::calls::{Reply, all, run, run_on};
use super::exports::Provider;
use crate::types::grant::{Disposal, Ending, Grant};
use crate::types::lease::Lease;
use crate::{forks, leases, runs, sleeping};

impl wit::Guest for Provider {
    fn acquire(call: types::Call, request: wit::LeaseRequest) -> Reply<wit::Grant> {
        run(call, async |call| runs::acquire(call, &request.into()).await).map(Into::into)
    }

    fn resume(
        call: types::Call,
        lease: types::Lease,
        request: wit::LeaseRequest,
    ) -> Reply<wit::Grant> {
        run_on(call, lease, async |call, lease| runs::resume(call, lease, &request.into()).await)
            .map(Into::into)
    }

    fn check(call: types::Call, lease: types::Lease, request: wit::LeaseRequest) -> Reply<()> {
        run_on(call, lease, async |call, lease| leases::check(call, lease, &request.into()).await)
    }

    fn fork(
        call: types::Call,
        lease: types::Lease,
        request: wit::LeaseRequest,
        count: u32,
    ) -> Reply<Vec<wit::Grant>> {
        let request = &request.into();
        run_on(call, lease, async |call, lease| forks::fork(call, lease, request, count).await)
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

    fn finish(
        call: types::Call,
        lease: types::Lease,
        disposal: wit::Disposal,
    ) -> Reply<wit::Ending> {
        let disposal = match disposal {
            wit::Disposal::Release => Disposal::Release,
            wit::Disposal::Cancel => Disposal::Cancel,
            wit::Disposal::Retain => Disposal::Retain,
            wit::Disposal::Destroy => Disposal::Destroy,
            wit::Disposal::DestroyIfUnused => Disposal::DestroyIfUnused,
        };
        let ending =
            run_on(call, lease, async |call, lease| runs::finish(call, lease, disposal).await);
        Ok(match ending? {
            Ending::Destroyed => wit::Ending::Destroyed,
            Ending::Stopped => wit::Ending::Stopped,
            Ending::Kept => wit::Ending::Kept,
            Ending::Unconfirmed => wit::Ending::Unconfirmed,
        })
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
