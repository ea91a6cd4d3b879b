//! The export of `snapshots`, and its types.

use bridge_wire::snapshot::{Snapshot, SnapshotState};

use super::calls::{Reply, all, run, run_on};
use super::exports::Provider;
use crate::wit::{self, types};
use crate::{config, snapshots};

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
}

impl From<Snapshot> for wit::snapshots::Snapshot {
    fn from(snapshot: Snapshot) -> Self {
        Self {
            name: snapshot.name.to_string(),
            id: config::Snapshot { name: snapshot.name, key: Some(snapshot.key) }.into(),
            lease: snapshot.lease.to_string(),
            state: match snapshot.state {
                SnapshotState::Making => wit::snapshots::SnapshotState::Making,
                SnapshotState::Ready => wit::snapshots::SnapshotState::Ready,
                SnapshotState::Expired => wit::snapshots::SnapshotState::Expired,
                SnapshotState::Outdated => wit::snapshots::SnapshotState::Outdated,
            },
            image: snapshot.image,
            bytes: snapshot.bytes,
            created_at: snapshot.created_at,
            expires_at: snapshot.expires_at,
        }
    }
}
