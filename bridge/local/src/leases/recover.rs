//! Takes up what the last bridge on a state folder left, at whatever moment it stopped.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bridge_leases::{Event, Machine, Slot};
use bridge_runner::lock;
use bridge_wire::lease::Limits;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::policy::policy;
use super::table::{Entry, Leases, Table};
use crate::options::{StartError, UsageOptions};
use crate::sandbox::{Launcher, Sandbox};
use crate::store::{Store, Stored};
use crate::tasks::Tasks;
use crate::usage::Book;

const SETTLING_LIMIT: Duration = Duration::from_secs(1);

impl Leases {
    pub async fn recover(
        store: Store,
        launcher: Launcher,
        limits: Limits,
        usage: UsageOptions,
    ) -> Result<Arc<Self>, StartError> {
        let policy = policy(&launcher, limits, usage.prices);
        let stored = store.read(&policy).inspect_err(|_| store.release())?;
        let (mut table, mut kept) = (Table::default(), HashSet::new());
        for Stored { id, ledger, vault } in stored {
            kept.extend(ledger.kept_files());
            table.slots.extend(ledger.slot().map(|slot| (id.clone(), slot)));
            let folder = ledger.live_generation().map(|live| store.sandbox_folder(&id, live));
            let machine = Machine::new(id.clone(), policy.clone(), ledger, vault.text());
            let mut entry = Entry::new(machine);
            entry.vault = vault;
            if let Some(folder) = folder {
                entry.sandbox = Sandbox::adopt(&folder).await.map(Arc::new);
            }
            table.entries.insert(id, entry);
        }
        let ids: Vec<_> = table.entries.keys().cloned().collect();
        let leases = Arc::new(Self {
            book: Book::new(usage.shared_with.as_deref().unwrap_or(store.folder()).join("usage")),
            store,
            launcher,
            policy,
            tasks: Tasks::default(),
            clock: Tasks::default(),
            table: Mutex::new(table),
            alarm_set: Notify::new(),
        });
        leases.tasks.spawn(leases.sweep(&kept));
        ids.iter().for_each(|id| leases.step(id, Event::Alarm));
        leases.clock.spawn(leases.clone().ring_alarms());
        _ = timeout(SETTLING_LIMIT, leases.settled()).await;
        Ok(leases)
    }

    /// Resolves once each lease whose sandbox has gone is asleep or has ended. The first listing
    /// after a restart of the machine would otherwise show them as running.
    async fn settled(&self) {
        while self.has_slot_without_sandbox() {
            sleep(Duration::from_millis(5)).await;
        }
    }

    fn has_slot_without_sandbox(&self) -> bool {
        let table = lock(&self.table);
        let mut running = table.with_slot(Slot::Running).filter_map(|id| table.entries.get(id));
        running.any(|entry| entry.sandbox.is_none())
    }
}
