//! Takes up what the last bridge on a state folder left, at whatever moment it stopped.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use bridge_leases::{Event, Machine, Policy};
use bridge_wire::lease::{Limits, capability};
use bridge_wire::spec::Spec;
use tokio::sync::Notify;

use super::table::{Entry, Leases, Table};
use crate::options::StartError;
use crate::sandbox::{self, Launcher, Sandbox};
use crate::store::Store;
use crate::tasks::Tasks;

/// Long enough to pull a large image. A start that nobody waits for is given up much sooner.
const START_LIMIT_MS: u64 = 15 * 60_000;

impl Leases {
    pub async fn recover(
        store: Store,
        launcher: Launcher,
        limits: Limits,
    ) -> Result<Arc<Self>, StartError> {
        let policy = policy(&launcher, limits);
        let ledgers = store.read(&policy).inspect_err(|_| store.release())?;
        let (mut table, mut strays) =
            (Table::default(), HashSet::<_>::from_iter(store.sandbox_folders()));
        for (id, ledger) in ledgers {
            let folder = ledger.live_generation().map(|live| store.sandbox_folder(&id, live));
            let mut entry = Entry::new(Machine::new(id.clone(), policy.clone(), ledger));
            if let Some(folder) = folder {
                entry.sandbox = Sandbox::adopt(&folder).await.map(Arc::new);
                strays.remove(&folder);
                table.slots.insert(id.clone());
            }
            table.entries.insert(id, entry);
        }
        let ids: Vec<_> = table.entries.keys().cloned().collect();
        let (tasks, table, alarm_set) = (Tasks::default(), Mutex::new(table), Notify::new());
        let leases = Arc::new(Self { store, launcher, policy, tasks, table, alarm_set });
        ids.iter().for_each(|id| leases.step(id, Event::Alarm));
        leases.tasks.spawn(leases.clone().ring_alarms());
        for folder in strays {
            leases.tasks.spawn(async move {
                if let Err(error) = sandbox::clear(&folder).await {
                    tracing::warn!(
                        event = "stray_left",
                        "{} can't be removed: {error}",
                        folder.display()
                    );
                }
            });
        }
        Ok(leases)
    }
}

fn policy(launcher: &Launcher, limits: Limits) -> Policy {
    let always = [capability::TERMINAL, capability::TRANSFER, capability::HOLDERS];
    Policy {
        kind: "local".into(),
        isolation: launcher.isolation().into(),
        capabilities: always.into_iter().chain(launcher.capabilities()).map(String::from).collect(),
        limits: Ok(limits),
        instance_types: None,
        usual_network: launcher.usual_network(&Spec::default()),
        image_network: launcher
            .usual_network(&Spec { image: Some(String::new()), ..Spec::default() }),
        start_limit_ms: START_LIMIT_MS,
        warning: launcher.warning(),
    }
}
