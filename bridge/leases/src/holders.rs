//! The runs that use a lease. Each has its own hold, and its number marks its commands.

use std::collections::BTreeMap;

use bridge_wire::ids::Generation;
use bridge_wire::lease::Acquire;
use serde::{Deserialize, Serialize};

/// How many runs may use one lease at once.
pub const MOST_HOLDERS: usize = 256;
/// How many keys, and how many predecessors, are kept of runs that have left.
const KEPT_PAST: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Holder {
    /// The first run's is 0, and each later run gets the next number.
    pub id: u64,
    pub run_id: Option<String>,
    pub held_until: Option<u64>,
    /// Whether its client names it in requests. A 0.1 client can't, so all of those share one hold.
    pub named: bool,
    /// A later run, or the one that it took over from, has released the lease for reuse. So this
    /// one's silence does not end it.
    pub outlasted: bool,
}

impl Holder {
    /// A client that neither names itself nor renews may never say that it has left.
    fn is_at_work(&self) -> bool {
        self.named || self.held_until.is_some()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Holders {
    /// The id of the latest holder, present or not.
    #[serde(rename = "turn")]
    pub latest: u64,
    pub present: Vec<Holder>,
    /// The key of each acquire or resume and the holder that it made, by which a repeat is known.
    pub keys: Vec<(Generation, u64)>,
    /// Each holder whose place a resume has taken, and who has that place now. It never released, so
    /// its client may go on using it.
    pub predecessors: BTreeMap<u64, u64>,
    /// Holders whose hold ran out while others stayed, and whose commands are yet to be stopped.
    pub lapsed: Vec<u64>,
}

impl Holders {
    pub fn first(acquire: &Acquire, named: bool, hold: u64) -> Self {
        let mut holders = Self::default();
        holders.seat(acquire.owner.run_id.clone(), acquire.keeping.held.then_some(hold), named);
        holders
    }

    /// Gives a run the next id, and returns that.
    pub fn add(
        &mut self,
        key: Option<&Generation>,
        run_id: Option<String>,
        held_until: Option<u64>,
        named: bool,
    ) -> u64 {
        self.latest += 1;
        self.present.retain(|holder| named || holder.named);
        if self.present.len() >= MOST_HOLDERS
            && let Some(oldest) = self.present.iter().position(|it| it.held_until.is_none())
        {
            self.present.remove(oldest);
        }
        self.seat(run_id, held_until, named);
        self.keys.extend(key.map(|key| (key.clone(), self.latest)));
        let is_recent = |id: u64| self.latest - id < KEPT_PAST as u64;
        self.keys.retain(|(_, id)| is_recent(*id) || self.present.iter().any(|it| it.id == *id));
        self.latest
    }

    fn seat(&mut self, run_id: Option<String>, held_until: Option<u64>, named: bool) {
        self.present.push(Holder { id: self.latest, run_id, held_until, named, outlasted: false });
    }

    pub fn is_full(&self) -> bool {
        self.present.iter().filter(|holder| holder.held_until.is_some()).count() >= MOST_HOLDERS
    }

    pub fn made_by(&self, key: &Generation) -> Option<u64> {
        self.keys.iter().find(|(known, _)| known == key).map(|(_, id)| *id)
    }

    /// The keys of the latest runs, whose late repeats must start nothing once the lease has ended.
    pub fn latest_keys(&self) -> Vec<Generation> {
        self.keys.iter().rev().take(KEPT_PAST).map(|(key, _)| key.clone()).collect()
    }

    /// Whether a command that names this holder is its own. After a release it is nobody's.
    pub fn claim(&mut self, id: u64) -> bool {
        let present = self.present.iter_mut().find(|holder| holder.id == id);
        present.map(|holder| holder.named = true).is_some() || self.predecessors.contains_key(&id)
    }

    /// Moves one holder's hold on, or with None every hold. It sets none that is not set.
    pub fn renew(&mut self, id: Option<u64>, until: u64) {
        for holder in self.present.iter_mut().filter(|it| id.is_none_or(|id| it.id == id)) {
            holder.held_until = holder.held_until.and(Some(until));
        }
    }

    /// The holder that has this one's hold now.
    pub fn successor(&self, id: u64) -> u64 {
        self.predecessors.get(&id).copied().unwrap_or(id)
    }

    /// Takes a holder out to make way for the next one to be added, and returns it.
    pub fn hand_over(&mut self, id: Option<u64>) -> Option<Holder> {
        let is_meant = |holder: &Holder| id.map_or(!holder.named, |id| holder.id == id);
        let holder = self.present.remove(self.present.iter().position(is_meant)?);
        self.predecessors.insert(holder.id, holder.id);
        for successor in self.predecessors.values_mut().filter(|it| **it == holder.id) {
            *successor = self.latest + 1;
        }
        if self.predecessors.len() > KEPT_PAST {
            self.predecessors.pop_first();
        }
        Some(holder)
    }

    /// Lets one holder go, or with None all. Says whether anyone was there to go.
    pub fn release(&mut self, id: Option<u64>) -> bool {
        let before = self.present.len() + self.predecessors.len();
        let stays = |other: u64| id.is_some_and(|id| id != other);
        self.present.retain(|holder| stays(holder.id));
        let successor = id.map(|id| self.successor(id));
        self.predecessors.retain(|other, _| stays(*other));
        for holder in &mut self.present {
            holder.outlasted |= Some(holder.id) < id || Some(holder.id) == successor;
        }
        self.present.len() + self.predecessors.len() < before
    }

    /// Takes out the holders whose holds have run out.
    pub fn take_lapsed(&mut self, now: u64) -> Vec<u64> {
        let has_lapsed = |holder: &mut Holder| holder.held_until.is_some_and(|until| until <= now);
        self.present.extract_if(.., has_lapsed).map(|holder| holder.id).collect()
    }

    /// Whether a run other than this one is at work on the lease.
    pub fn has_other_than(&self, id: Option<u64>) -> bool {
        self.present.iter().any(|holder| Some(holder.id) != id && holder.is_at_work())
    }

    pub fn holds(&self) -> impl Iterator<Item = u64> {
        self.present.iter().filter_map(|holder| holder.held_until)
    }

    /// When the last run at work will have stopped renewing, if that ends the lease.
    pub fn abandoned_at(&self) -> Option<u64> {
        let at_work = self.present.iter().filter(|holder| holder.is_at_work());
        let last = at_work.max_by_key(|holder| holder.held_until.unwrap_or(u64::MAX))?;
        last.held_until.filter(|_| !last.outlasted)
    }
}
