//! The lease register: every rule of `docs/protocol.md` on leases, with no I/O and with time as
//! an argument.
//!
//! Its user starts a sandbox on [`Acquired::Start`] and reports [`Register::started`], ends the
//! sandbox of each lease that is `Ending` and reports [`Register::ended`], calls
//! [`Register::expire`] at each deadline, and saves what [`Register::take_changed`] names.

mod acquire;
mod ending;
mod record;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Bound;

pub use acquire::Acquired;
use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::ids::{Generation, LeaseId};
use bridge_wire::lease::{LeaseState, Limits};
pub use record::{EndReason, Record, TRUST_MS};
use serde::{Deserialize, Serialize};

/// How many ended leases a listing shows.
const MOST_LISTED: usize = 1000;

/// All that is known of one lease id.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    /// The latest generation; none if the id has only ever been destroyed.
    pub lease: Option<Record>,
    /// The generations that can't be acquired again, newest first.
    pub ended: VecDeque<Generation>,
    /// When one last ended.
    pub ended_at: u64,
}

impl Entry {
    /// The lease, unless its sandbox is confirmed gone.
    pub fn live(&self) -> Option<&Record> {
        self.lease.as_ref().filter(|lease| lease.state != LeaseState::Ended)
    }
}

#[derive(Clone, Debug)]
pub struct Register {
    limits: Limits,
    entries: BTreeMap<LeaseId, Entry>,
    changed: BTreeSet<LeaseId>,
}

impl Register {
    pub fn new(limits: Limits, saved: impl IntoIterator<Item = (LeaseId, Entry)>) -> Self {
        Self { limits, entries: saved.into_iter().collect(), changed: BTreeSet::new() }
    }

    pub fn entry(&self, id: &LeaseId) -> Option<&Entry> {
        self.entries.get(id)
    }

    /// The id's latest generation, ended or not.
    pub fn get(&self, id: &LeaseId) -> Option<&Record> {
        self.entries.get(id)?.lease.as_ref()
    }

    /// The leases that have, or may have, a sandbox.
    pub fn live(&self) -> impl Iterator<Item = (&LeaseId, &Record)> {
        self.entries.iter().filter_map(|(id, entry)| Some((id, entry.live()?)))
    }

    /// The leases after `after`, in order.
    pub fn list(
        &self,
        after: Option<&LeaseId>,
        with_ended: bool,
    ) -> impl Iterator<Item = (&LeaseId, &Record)> {
        let past = self.entries.iter().filter(|(_, it)| it.lease.is_some() && it.live().is_none());
        let mut past: Vec<_> =
            past.filter(|_| with_ended).map(|(id, it)| (it.ended_at, id)).collect();
        past.sort_unstable();
        let shown: BTreeSet<_> =
            past.into_iter().rev().take(MOST_LISTED).map(|(_, id)| id).collect();
        self.entries
            .range((after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded))
            .filter(move |(id, entry)| entry.live().is_some() || shown.contains(id))
            .filter_map(|(id, entry)| Some((id, entry.lease.as_ref()?)))
    }

    /// The ids whose entries have changed or gone since the last call. Mere activity is no change.
    pub fn take_changed(&mut self) -> BTreeSet<LeaseId> {
        std::mem::take(&mut self.changed)
    }

    /// The lease, if it takes requests now.
    fn running(
        &mut self,
        id: &LeaseId,
        generation: &Generation,
        now: u64,
    ) -> Result<&mut Record, ErrorBody> {
        self.enforce_hard_deadline(id, now);
        match self.record(id, generation) {
            Some(lease) if lease.state == LeaseState::Running => Ok(lease),
            Some(lease) if lease.state == LeaseState::Starting => Err(starting(id)),
            other => Err(lost(id, other.and_then(|lease| lease.end_reason))),
        }
    }

    fn record(&mut self, id: &LeaseId, generation: &Generation) -> Option<&mut Record> {
        self.entries.get_mut(id)?.lease.as_mut().filter(|lease| lease.generation == *generation)
    }

    /// Changes a running lease in a way that must be saved.
    fn amend(
        &mut self,
        id: &LeaseId,
        generation: &Generation,
        now: u64,
        change: impl FnOnce(&mut Record),
    ) -> Result<Record, ErrorBody> {
        let lease = self.running(id, generation, now)?;
        change(lease);
        let lease = lease.clone();
        self.changed.insert(id.clone());
        Ok(lease)
    }

    /// Admits a request for the runner, which counts as activity.
    pub fn touch(
        &mut self,
        id: &LeaseId,
        generation: &Generation,
        now: u64,
    ) -> Result<(), ErrorBody> {
        self.running(id, generation, now).map(|lease| lease.touch(now))
    }

    /// Refuses a request that was made before the lease's latest join or resume.
    pub fn check_turn(
        &self,
        id: &LeaseId,
        generation: &Generation,
        turn: Option<u64>,
    ) -> Result<(), ErrorBody> {
        let lease = self.get(id).filter(|it| it.generation == *generation && it.is_open());
        match (lease, turn) {
            (Some(lease), Some(turn)) if turn != lease.turn => Err(ErrorBody::new(
                ErrorCode::LeaseBusy,
                format!("lease {id} is in turn {}, not {turn}", lease.turn),
            )),
            _ => Ok(()),
        }
    }

    pub fn resume(
        &mut self,
        id: &LeaseId,
        generation: &Generation,
        held: bool,
        turn: Option<u64>,
        now: u64,
    ) -> Result<Record, ErrorBody> {
        self.check_turn(id, generation, turn)?;
        let hold = held.then(|| now.saturating_add(self.limits.hold_ms));
        self.amend(id, generation, now, |lease| {
            lease.touch(now);
            lease.turn += 1;
            lease.held_until = hold.or(lease.held_until);
        })
    }

    pub fn renew(
        &mut self,
        id: &LeaseId,
        generation: &Generation,
        now: u64,
    ) -> Result<Record, ErrorBody> {
        let hold = now.saturating_add(self.limits.hold_ms);
        self.amend(id, generation, now, |lease| {
            lease.last_heard_at = lease.last_heard_at.max(now);
            lease.held_until = lease.held_until.and(Some(hold));
        })
    }

    pub fn keep(
        &mut self,
        id: &LeaseId,
        generation: &Generation,
        turn: Option<u64>,
        now: u64,
    ) -> Result<Record, ErrorBody> {
        self.check_turn(id, generation, turn)?;
        self.amend(id, generation, now, |lease| {
            lease.touch(now);
            lease.held_until = None;
        })
    }

    /// Takes the idle settings that a 0.1 client sends with a resume.
    pub fn set_idling(
        &mut self,
        id: &LeaseId,
        generation: &Generation,
        (keep_alive, sleep_after_ms): (bool, u64),
        now: u64,
    ) -> Result<Record, ErrorBody> {
        self.amend(id, generation, now, |lease| {
            (lease.keep_alive, lease.sleep_after_ms) = (keep_alive, sleep_after_ms);
        })
    }

    /// Takes a runner's word for how long ago it last ran a command, within [`TRUST_MS`].
    pub fn runner_idle(&mut self, id: &LeaseId, generation: &Generation, idle_ms: u64, now: u64) {
        if let Some(lease) = self.record(id, generation) {
            let believed =
                now.saturating_sub(idle_ms).min(lease.last_heard_at.saturating_add(TRUST_MS));
            lease.last_active_at = lease.last_active_at.max(believed);
        }
    }
}

pub fn lost(id: &LeaseId, reason: Option<EndReason>) -> ErrorBody {
    let why = reason.map_or("it has ended, or this bridge never had it", EndReason::explanation);
    ErrorBody::new(ErrorCode::LeaseLost, format!("lease {id} is lost: {why}"))
        .with_hint("acquire a new lease")
}

pub fn starting(id: &LeaseId) -> ErrorBody {
    ErrorBody::new(ErrorCode::Starting, format!("the sandbox of lease {id} is still starting"))
}
