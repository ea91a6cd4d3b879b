//! Every lease id's machine, and what can be read off them all.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Bound;
use std::sync::{Arc, Mutex};

use bridge_leases::routes::{self, Listing};
use bridge_leases::{MOST_LISTED_ENDED, Machine, Policy, Reply, Response};
use bridge_runner::lock;
use bridge_wire::ids::LeaseId;
use tokio::sync::{Notify, oneshot};

use crate::sandbox::{Expiry, Launcher, Sandbox, now_ms};
use crate::store::Store;
use crate::tasks::Tasks;

/// How many ids without a live lease are remembered.
const MOST_REMEMBERED: usize = 10_000;

pub struct Leases {
    pub store: Store,
    pub launcher: Launcher,
    pub policy: Policy,
    pub tasks: Tasks,
    pub(super) table: Mutex<Table>,
    /// Wakes the clock when an alarm is set.
    pub(super) alarm_set: Notify,
}

#[derive(Default)]
pub(super) struct Table {
    pub entries: BTreeMap<LeaseId, Entry>,
    /// The ids that count toward `MAX_LEASES`.
    pub slots: BTreeSet<LeaseId>,
    pub alarms: BTreeSet<(u64, LeaseId)>,
    pub replies: HashMap<u64, oneshot::Sender<Reply>>,
    pub last_ticket: u64,
}

pub(super) struct Entry {
    pub machine: Machine,
    pub alarm_at: Option<u64>,
    pub sandbox: Option<Arc<Sandbox>>,
    /// The start of its sandbox, which a destroy stops.
    pub start: Tasks,
    /// What its keeper was last told.
    pub expiry: Option<Expiry>,
}

impl Entry {
    pub fn new(machine: Machine) -> Self {
        Self { machine, alarm_at: None, sandbox: None, start: Tasks::default(), expiry: None }
    }
}

impl Table {
    /// The ids with no live lease, the one that ended last first.
    fn ended(&self) -> Vec<&LeaseId> {
        let ledgers = self.entries.iter().map(|(id, entry)| (id, entry.machine.ledger()));
        let mut ended: Vec<_> = ledgers.filter(|(_, it)| it.live_generation().is_none()).collect();
        ended.sort_by_key(|(_, ledger)| std::cmp::Reverse(ledger.forget_at()));
        ended.into_iter().map(|(id, _)| id).collect()
    }
}

impl Leases {
    pub fn live_count(&self) -> usize {
        lock(&self.table).slots.len()
    }

    pub fn sandbox(&self, id: &LeaseId) -> Option<Arc<Sandbox>> {
        lock(&self.table).entries.get(id)?.sandbox.clone()
    }

    pub fn page(&self, listing: &Listing) -> Response {
        let (table, now) = (lock(&self.table), now_ms());
        let ended = if listing.ended { table.ended() } else { Vec::new() };
        let has_lease = |id: &&LeaseId| table.entries[*id].machine.ledger().has_lease();
        let shown: BTreeSet<_> =
            ended.into_iter().filter(has_lease).take(MOST_LISTED_ENDED).collect();
        let from = listing.after.as_ref().map_or(Bound::Unbounded, Bound::Excluded);
        let found = table.entries.range((from, Bound::Unbounded));
        let found = found.map(|(id, entry)| (id, entry.machine.ledger()));
        let found = found.filter(|(id, it)| it.live_generation().is_some() || shown.contains(id));
        routes::page(&self.policy, listing, found, now)
    }

    /// Keeps the table, and each sandbox's connections, within bounds.
    pub fn tidy(&self) {
        let mut table = lock(&self.table);
        if table.entries.len() > MOST_REMEMBERED {
            let surplus: Vec<_> =
                table.ended().into_iter().skip(MOST_REMEMBERED).cloned().collect();
            for id in surplus.into_iter().filter(|id| self.store.save(id, None).is_ok()) {
                table.entries.remove(&id);
            }
        }
        let live = table.slots.iter().filter_map(|id| table.entries.get(id)?.sandbox.as_ref());
        live.for_each(|sandbox| sandbox.runner.shed_connections());
    }
}
