//! What is stored for one id: a lease, a snapshot, or a preview's address.

use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::history::Kept;
use bridge_wire::ids::{Generation, LeaseId};
use bridge_wire::lease::EndReason;
use serde::{Deserialize, Serialize};

use crate::history::History;
use crate::policy::REMEMBER_MS;
use crate::previews::Pointer;
use crate::record::{Record, State};
use crate::sleep::Phase;
use crate::slots::Slot;
use crate::snapshot::Snapshot;
use crate::usage::Entry;

const KEPT_GENERATIONS: usize = 64;

/// All that is known of one id.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ledger {
    /// Grows with every save, so that the register can tell old news from new.
    pub(crate) revision: u64,
    /// The latest generation; none if the id has only ever been destroyed.
    pub(crate) lease: Option<Record>,
    /// The generations that can't be acquired again, oldest first.
    pub(crate) ended: Vec<Generation>,
    /// When all this may be forgotten, if no lease is live by then.
    pub forget_at: u64,
    /// Whether the register has yet to hear that the lease has ended.
    pub(crate) slot_to_free: bool,
    /// What the usage book may not have yet.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) unmetered: Vec<Entry>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) snapshot: Option<Snapshot>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) pointer: Option<Pointer>,
    #[serde(default, skip_serializing_if = "History::is_empty")]
    pub(crate) history: History,
}

impl Ledger {
    /// The generation that has, or may have, a sandbox or saved files.
    pub fn live_generation(&self) -> Option<&Generation> {
        let live = self.lease.as_ref().filter(|lease| lease.state != State::Ended);
        live.map(|lease| &lease.generation)
    }

    /// Whether it keeps a lease, a snapshot or a preview's address, and so must not be forgotten.
    pub fn is_live(&self) -> bool {
        self.slot().is_some() || self.pointer.is_some()
    }

    /// Whether the bridge may have logs of its history, which must not be forgotten either.
    pub fn has_logs(&self) -> bool {
        self.history.has_logs
    }

    /// The slot that it should have.
    pub fn slot(&self) -> Option<Slot> {
        if self.snapshot.as_ref().is_some_and(|snapshot| !snapshot.is_gone()) {
            return Some(Slot::Snapshot);
        }
        let lease = self.lease.as_ref().filter(|lease| lease.state != State::Ended)?;
        match lease.sleep.phase {
            Phase::Stopping { .. } | Phase::Asleep { .. } => Some(Slot::Asleep),
            _ => Some(Slot::Running),
        }
    }

    /// The lease whose end is yet to be decided.
    pub(crate) fn open_lease(&self) -> Option<&Record> {
        self.lease.as_ref().filter(|lease| lease.is_open())
    }

    /// Whether its writes are to wait for the disk, since it has saved files or soon will. A lease
    /// that merely might sleep is spared that wait.
    pub fn has_saved_files(&self) -> bool {
        let may_sleep = |lease: &Record| {
            lease.sleeps_at_release() || lease.sleep.seals > 0 || lease.sleep.files().is_some()
        };
        self.snapshot.is_some() || self.lease.as_ref().is_some_and(may_sleep)
    }

    /// The generations and keys whose files are not strays.
    pub fn kept_files(&self) -> Vec<Generation> {
        let snapshot = self.snapshot.as_ref().filter(|snapshot| !snapshot.is_gone());
        let own = self.live_generation().cloned();
        own.into_iter().chain(snapshot.map(Snapshot::files_key)).collect()
    }

    /// False for an id that has only ever been destroyed.
    pub fn has_lease(&self) -> bool {
        self.lease.is_some()
    }

    /// Counts a generation as ended, whether or not it ever ran.
    pub(crate) fn bury(&mut self, generation: &Generation, now: u64) {
        self.ended.retain(|other| other != generation);
        self.ended.push(generation.clone());
        self.ended.drain(..self.ended.len().saturating_sub(KEPT_GENERATIONS));
        self.forget_at = now + REMEMBER_MS;
    }

    /// What is left of a lease's sandbox, or of one that it lost.
    pub(crate) fn kept_history(&self, generation: &Generation) -> Option<Kept> {
        self.history.kept().filter(|kept| kept.generation == *generation)
    }

    /// The answer to a request for a generation that takes none. None names the latest.
    pub(crate) fn lost(&self, id: &LeaseId, generation: Option<&Generation>) -> ErrorBody {
        let named = self.lease.as_ref().filter(|lease| lease.is(generation));
        let why = match named.and_then(|lease| Some((lease.end_reason?, &lease.end_cause))) {
            Some((reason, Some(cause))) => format!("because {reason} ({cause})"),
            Some((reason, None)) => format!("because {reason}"),
            None => "or this bridge never had it".into(),
        };
        let hint = match named.and_then(|lease| lease.end_reason) {
            Some(EndReason::Budget) => "raise maxCostUsd or `--budget`",
            _ => "acquire a new lease",
        };
        let kept =
            generation.or(named.map(|it| &it.generation)).and_then(|it| self.kept_history(it));
        let hint = kept.map_or(hint.into(), |kept| format!("{hint}; {}", kept.how_to_get(id)));
        // The plugin puts "lease lost: " before this.
        ErrorBody::new(ErrorCode::LeaseLost, format!("{id} has ended, {why}")).with_hint(hint)
    }
}
