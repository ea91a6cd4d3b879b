//! Takes up what the last bridge on a state folder left, at whatever moment it stopped.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bridge_leases::Event;
use bridge_runner::lock;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::policy::policy;
use super::table::{Leases, Table};
use crate::options::{Lifetime, Options, StartError};
use crate::sandbox::{Launcher, Sandbox};
use crate::store::Store;
use crate::tasks::Tasks;
use crate::usage::Book;

const SETTLING_LIMIT: Duration = Duration::from_secs(1);

impl Leases {
    pub async fn recover(
        store: Store,
        launcher: Launcher,
        options: &Options,
    ) -> Result<Arc<Self>, StartError> {
        let policy = policy(&launcher, options.limits, options.prices.clone());
        let mut table = Table::default();
        let mut kept = HashSet::new();
        for stored in store.read(&policy).inspect_err(|_| store.release())? {
            kept.extend(stored.ledger.kept_files());
            let live = stored.ledger.live_generation();
            let folder = live.map(|live| store.sandbox_folder(&stored.id, live));
            let entry = table.load(stored, &policy);
            if let Some(folder) = folder {
                entry.sandbox = Sandbox::adopt(&folder).await.map(Arc::new);
            }
        }
        let ids: Vec<_> = table.entries.keys().cloned().collect();
        let leases = Arc::new(Self {
            book: Book::new(store.state_folder.join("usage")),
            store,
            launcher,
            policy,
            tasks: Tasks::default(),
            clock: Tasks::default(),
            table: Mutex::new(table),
            alarm_set: Notify::new(),
            inheriting: (options.lifetime == Lifetime::UntilEmpty).then(Default::default),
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
        while lock(&self.table).running().any(|entry| entry.sandbox.is_none()) {
            sleep(Duration::from_millis(5)).await;
        }
    }
}
