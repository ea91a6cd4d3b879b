//! How a lease passes from a private bridge, which serves one command, to the background bridge.
//!
//! Only its record, its vault and its history move. Its sandbox's folder stays where it is, so that no path in it
//! or in its container changes.

use std::sync::Arc;
use std::{fs, io};

use bridge_leases::{Action, Event, Ledger, Request};
use bridge_runner::lock;
use bridge_wire::ids::LeaseId;
use bridge_wire::lease::Keep;
use futures_util::future::join_all;

use super::table::Leases;
use crate::sandbox;
use crate::store::Store;

impl Leases {
    /// Stops the sandboxes of this private bridge. Its folder stays only if a lease or a history is left.
    pub async fn close_private(self: &Arc<Self>) {
        join_all(self.running().iter().map(|id| self.stop_for_good(id))).await;
        self.stop_work().await;
        let is_empty = {
            let table = lock(&self.table);
            table.entries.values().all(|it| !has_work(it.machine.ledger()))
        };
        if is_empty {
            _ = remove(&self.store).await;
        }
    }

    async fn stop_for_good(self: &Arc<Self>, id: &LeaseId) {
        let backstop = lock(&self.table).entries.get(id).and_then(|it| it.machine.backstop());
        if !backstop.is_some_and(|it| it.keeps_files) {
            let destroy = Request::new(None, Action::Destroy { if_idle_ms: None });
            while self.running().contains(id) {
                self.ask(id, destroy.clone()).await;
                tokio::task::yield_now().await;
            }
        } else if let Some(sandbox) = self.sandbox(id) {
            sandbox.end().await;
        }
    }

    /// Takes over the leases of the private bridges that have ended, and returns once they sleep.
    pub async fn inherit(self: &Arc<Self>) {
        let Some(inheriting) = &self.inheriting else { return };
        let _turn = inheriting.lock().await;
        for left in self.store.left_by_private_bridges() {
            if let Err(error) = self.inherit_from(&left).await {
                let folder = left.folder.display();
                tracing::warn!(event = "inherit_failed", "{folder} can't be taken over: {error}");
            }
            left.release();
        }
    }

    pub async fn inherit_if_unknown(self: &Arc<Self>, id: &LeaseId) {
        if !lock(&self.table).slots.contains_key(id) {
            self.inherit().await;
        }
    }

    async fn inherit_from(self: &Arc<Self>, left: &Store) -> io::Result<()> {
        let all = left.read(&self.policy).map_err(io::Error::other)?;
        for stored in all.into_iter().filter(|it| has_work(&it.ledger)) {
            let id = stored.id.clone();
            {
                let table = &mut *lock(&self.table);
                let has_logs =
                    table.entries.get(&id).is_some_and(|it| it.machine.ledger().has_logs());
                if table.slots.contains_key(&id) || has_logs {
                    return Err(io::Error::other(format!("this bridge has another lease {id}")));
                }
                self.store.take(left, &stored)?;
                table.load(stored, &self.policy);
                self.step_in(table, &id, Event::Alarm);
            }
            // Its holders ended with their bridge.
            self.ask(&id, Request::new(None, Action::Keep(Keep::default()))).await;
        }
        remove(left).await
    }
}

fn has_work(ledger: &Ledger) -> bool {
    ledger.live_generation().is_some() || ledger.has_logs()
}

/// Removes the folder of a private bridge that has no lease, with any snapshots that it made.
async fn remove(store: &Store) -> io::Result<()> {
    for copy in fs::read_dir(store.folder.join("copies")).into_iter().flatten() {
        sandbox::clear(&copy?.path()).await?;
    }
    fs::remove_dir_all(&store.folder)?;
    // This fails while anything else is there.
    _ = store.folder.parent().map(fs::remove_dir);
    Ok(())
}
