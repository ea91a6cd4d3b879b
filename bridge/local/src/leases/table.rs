//! Every lease id's machine, and what can be read off them all.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::ops::Bound;
use std::sync::{Arc, Mutex};

use bridge_leases::routes::{self, Listing};
use bridge_leases::{Effect, MOST_LISTED_ENDED, Machine, Outcome, Policy, Reply, Response, Slot};
use bridge_runner::lock;
use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::ids::{Generation, LeaseId};
use futures_util::future::{FutureExt, join};
use tokio::sync::{Notify, oneshot};

use crate::disk::Outlasts;
use crate::sandbox::{Expiry, Launcher, Sandbox, now_ms};
use crate::store::{Store, Stored};
use crate::tasks::Tasks;
use crate::usage::Book;
use crate::vault::VaultFile;

/// How many ids with nothing live are remembered.
const MOST_REMEMBERED: usize = 10_000;

/// How a task ends.
pub(super) type Ending = Result<Outcome, ErrorBody>;

pub struct Leases {
    pub store: Store,
    pub launcher: Launcher,
    pub policy: Policy,
    pub(super) book: Book,
    /// What the machines have under way.
    pub(super) tasks: Tasks,
    /// What rings their alarms.
    pub(super) clock: Tasks,
    pub(super) table: Mutex<Table>,
    /// Wakes the clock when an alarm is set.
    pub(super) alarm_set: Notify,
    /// Held while the leases of private bridges are taken over. None if this bridge takes none.
    pub(super) inheriting: Option<tokio::sync::Mutex<()>>,
}

#[derive(Default)]
pub(super) struct Table {
    pub entries: BTreeMap<LeaseId, Entry>,
    pub slots: BTreeMap<LeaseId, Slot>,
    /// The copies of files that are under way, by their keys.
    pub copies: HashMap<Generation, Tasks>,
    /// The connections of each lease's and port's visitors.
    pub visitors: HashMap<(LeaseId, u16), Tasks>,
    pub alarms: BTreeSet<(u64, LeaseId)>,
    pub replies: HashMap<u64, oneshot::Sender<Reply>>,
}

pub(super) struct Entry {
    pub machine: Machine,
    pub alarm_at: Option<u64>,
    pub sandbox: Option<Arc<Sandbox>>,
    /// The start of its sandbox, which a stop or a destroy gives up.
    pub start: Tasks,
    /// What its keeper was last told.
    pub expiry: Option<Expiry>,
    /// What its writes must outlast: a power cut, from the time that it first has saved files.
    pub outlasts: Outlasts,
    pub vault: VaultFile,
    pub is_saving: bool,
    /// The effects that wait for that save.
    pub effects: VecDeque<Effect>,
}

impl Entry {
    pub fn new(machine: Machine) -> Self {
        let has_saved_files = machine.ledger().has_saved_files();
        Self {
            machine,
            alarm_at: None,
            sandbox: None,
            start: Tasks::default(),
            expiry: None,
            outlasts: if has_saved_files { Outlasts::PowerCut } else { Outlasts::Kill },
            vault: VaultFile::None,
            is_saving: false,
            effects: VecDeque::new(),
        }
    }
}

impl Table {
    /// Takes up what was stored of an id. Its machine then needs an event.
    pub fn load(&mut self, Stored { id, ledger, vault }: Stored, policy: &Policy) -> &mut Entry {
        self.slots.extend(ledger.slot().map(|slot| (id.clone(), slot)));
        let machine = Machine::new(id.clone(), policy.clone(), ledger, vault.text());
        self.entries.entry(id).insert_entry(Entry { vault, ..Entry::new(machine) }).into_mut()
    }

    pub fn with_slot(&self, slot: Slot) -> impl Iterator<Item = &LeaseId> {
        self.slots.iter().filter(move |(_, has)| **has == slot).map(|(id, _)| id)
    }

    pub fn running(&self) -> impl Iterator<Item = &Entry> {
        self.with_slot(Slot::Running).filter_map(|id| self.entries.get(id))
    }

    /// The ids with no live lease, snapshot or preview, the one that ended last first.
    fn ended(&self) -> Vec<&LeaseId> {
        let ledgers = self.entries.iter().map(|(id, entry)| (id, entry.machine.ledger()));
        let mut ended: Vec<_> = ledgers.filter(|(_, it)| !it.is_live()).collect();
        ended.sort_by_key(|(_, ledger)| std::cmp::Reverse(ledger.forget_at));
        ended.into_iter().map(|(id, _)| id).collect()
    }
}

impl Leases {
    /// The ids that count toward `MAX_LEASES`.
    pub fn running(&self) -> Vec<LeaseId> {
        lock(&self.table).with_slot(Slot::Running).cloned().collect()
    }

    /// Whether a sandbox runs, or any other work is under way.
    pub fn is_busy(&self) -> bool {
        !self.tasks.is_unused() || lock(&self.table).with_slot(Slot::Running).next().is_some()
    }

    /// Whether a visitor could wake a lease.
    pub fn has_sleeping_preview(&self) -> bool {
        let table = lock(&self.table);
        let now = now_ms();
        let view = |id| table.entries.get(id)?.machine.ledger().view(id, &self.policy, now);
        table.with_slot(Slot::Asleep).filter_map(view).any(|lease| !lease.previews.is_empty())
    }

    pub fn sandbox(&self, id: &LeaseId) -> Option<Arc<Sandbox>> {
        lock(&self.table).entries.get(id)?.sandbox.clone()
    }

    pub fn page(&self, listing: &Listing) -> Response {
        let table = lock(&self.table);
        let now = now_ms();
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

    pub fn snapshots(&self, prefix: &str) -> Response {
        let table = lock(&self.table);
        let ids = table.with_slot(Slot::Snapshot).filter(|id| id.as_str().starts_with(prefix));
        let found = ids.filter_map(|id| Some(table.entries.get(id)?.machine.ledger()));
        routes::snapshots(&self.policy, found, now_ms())
    }

    /// Keeps the table, and each sandbox's connections, within bounds.
    pub fn tidy(&self) {
        let mut table = lock(&self.table);
        if table.entries.len() > MOST_REMEMBERED {
            let surplus = table.ended().into_iter().skip(MOST_REMEMBERED);
            let is_done = |id: &&LeaseId| {
                let entry = &table.entries[*id];
                !entry.is_saving
                    && !entry.machine.ledger().has_logs()
                    && !table.slots.contains_key(*id)
            };
            for id in surplus.filter(is_done).cloned().collect::<Vec<_>>() {
                let forgotten = self.store.save_vault(&id, None, Outlasts::Kill);
                if forgotten.and_then(|()| self.store.save(&id, None, Outlasts::Kill)).is_ok() {
                    table.entries.remove(&id);
                }
            }
        }
        table.copies.retain(|_, tasks| !tasks.is_unused());
        table.visitors.retain(|_, tasks| !tasks.is_unused());
        let live = table.running().filter_map(|entry| entry.sandbox.as_ref());
        live.for_each(|sandbox| sandbox.runner.shed_connections());
    }

    /// Stops all that this bridge does for its leases. The future resolves once that has ended.
    pub fn stop_work(&self) -> impl Future<Output = ()> {
        let mut table = lock(&self.table);
        table.visitors.drain().for_each(|(_, tasks)| drop(tasks.stop()));
        join(self.clock.stop(), self.tasks.stop()).map(drop)
    }
}

pub fn no_sandbox() -> ErrorBody {
    ErrorBody::new(ErrorCode::Unavailable, "the lease's sandbox has just gone")
}
