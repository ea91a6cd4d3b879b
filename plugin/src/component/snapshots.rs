//! The exports of `sleeping` and `snapshots`, and their types.

use bridge_wire::snapshot::Snapshot;

use super::bindings::evermore::sandbox_provider::types;
use super::bindings::exports::evermore::sandbox_provider as wit;
use super::calls::{Reply, all, run, run_on};
use super::convert::name_of;
use super::exports::Provider;
use crate::{forks, sleeping, snapshots};

impl wit::sleeping::Guest for Provider {
    fn sleep(call: types::Call, lease: types::Lease, force: bool) -> Reply<()> {
        run_on(call, lease, async |call, lease| sleeping::sleep(call, lease, force).await)
    }

    fn retain(call: types::Call, lease: types::Lease) -> Reply<wit::leases::Ending> {
        run_on(call, lease, async |call, lease| sleeping::retain(call, lease).await).map(Into::into)
    }
}

impl wit::snapshots::Guest for Provider {
    fn create(
        call: types::Call,
        lease: types::Lease,
        name: String,
    ) -> Reply<wit::snapshots::Snapshot> {
        run_on(call, lease, async |call, lease| snapshots::create(call, lease, &name).await)
            .map(Into::into)
    }

    fn list_snapshots(call: types::Call) -> Reply<Vec<wit::snapshots::Snapshot>> {
        run(call, async |call| snapshots::list(call).await).map(all)
    }

    fn delete(call: types::Call, name: String) -> Reply<bool> {
        run(call, async |call| snapshots::delete(call, &name).await)
    }

    fn fork(
        call: types::Call,
        lease: types::Lease,
        request: wit::leases::LeaseRequest,
        count: u32,
    ) -> Reply<Vec<wit::leases::Grant>> {
        run_on(call, lease, async |call, lease| {
            forks::fork(call, lease, request.into(), count).await
        })
        .map(all)
    }
}

impl From<Snapshot> for wit::snapshots::Snapshot {
    fn from(snapshot: Snapshot) -> Self {
        let Snapshot { name, lease, state, image, bytes, created_at, expires_at, .. } = snapshot;
        Self {
            name: name.to_string(),
            lease: lease.to_string(),
            state: name_of(state),
            image,
            bytes,
            created_at,
            expires_at,
        }
    }
}
