//! How a lease ends, and how long that is remembered.

use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::ids::{Generation, LeaseId};
use bridge_wire::lease::LeaseState;

use super::{EndReason, Register};

const KEPT_GENERATIONS: usize = 16;
const REMEMBERED_MS: u64 = 24 * 3_600_000;
/// How many ids without a live lease are remembered.
const MOST_REMEMBERED: usize = 10_000;

impl Register {
    /// Decides the end of a lease, unless that is decided already.
    pub fn end(&mut self, id: &LeaseId, generation: &Generation, reason: EndReason, now: u64) {
        let Some(lease) = self.record(id, generation).filter(|lease| lease.is_open()) else {
            return;
        };
        (lease.state, lease.end_reason) = (LeaseState::Ending, Some(reason));
        // A late repeat of an acquire that joined it would otherwise start a sandbox for nobody.
        let joiners = std::mem::take(&mut lease.joiners);
        joiners.iter().for_each(|joiner| self.bar(id, joiner, now));
        self.changed.insert(id.clone());
        if reason != EndReason::Failed {
            self.bar(id, generation, now);
        }
    }

    fn bar(&mut self, id: &LeaseId, generation: &Generation, now: u64) {
        let entry = self.entries.entry(id.clone()).or_default();
        if !entry.ended.contains(generation) {
            entry.ended.truncate(KEPT_GENERATIONS - 1);
            entry.ended.push_front(generation.clone());
            entry.ended_at = now;
            self.changed.insert(id.clone());
        }
    }

    /// The sandbox of an `Ending` lease is confirmed gone.
    pub fn ended(&mut self, id: &LeaseId, generation: &Generation, now: u64) {
        let Some(lease) = self.record(id, generation).filter(|it| it.state == LeaseState::Ending)
        else {
            return;
        };
        lease.state = LeaseState::Ended;
        self.entries.entry(id.clone()).or_default().ended_at = now;
        self.changed.insert(id.clone());
        self.forget_old(now);
    }

    /// Whether this generation may still have a sandbox.
    pub fn has_sandbox(&self, id: &LeaseId, generation: &Generation) -> bool {
        self.entry(id).and_then(|entry| entry.live()).is_some_and(|it| it.generation == *generation)
    }

    /// Ends a generation, known or not. It is over once it no longer [`has_sandbox`](Self::has_sandbox).
    pub fn destroy(&mut self, id: &LeaseId, generation: &Generation, now: u64) {
        self.end(id, generation, EndReason::Destroyed, now);
        self.bar(id, generation, now);
        self.forget_old(now);
    }

    /// Destroys a lease only if nobody has wanted it for `idle_ms`. Ask its runner first.
    pub fn destroy_if_idle(
        &mut self,
        id: &LeaseId,
        generation: &Generation,
        idle_ms: u64,
        runs_a_command: bool,
        now: u64,
    ) -> Result<(), ErrorBody> {
        self.enforce_hard_deadline(id, now);
        let busy = match self.record(id, generation).filter(|lease| lease.is_open()) {
            Some(lease) if lease.state == LeaseState::Starting => "it is starting",
            Some(lease) if lease.held_until.is_some() => "a worker holds it",
            Some(lease) if lease.reusable => "it is kept for reuse",
            Some(_) if runs_a_command => "it is running a command",
            Some(lease) if now.saturating_sub(lease.last_active_at) < idle_ms => {
                "it was active lately"
            }
            _ => {
                self.destroy(id, generation, now);
                return Ok(());
            }
        };
        Err(ErrorBody::new(ErrorCode::LeaseBusy, format!("lease {id} is in use: {busy}")))
    }

    /// Ends a lease that has expired or been abandoned, which no runner has a say in.
    pub fn enforce_hard_deadline(&mut self, id: &LeaseId, now: u64) {
        let Some(lease) = self.get(id) else { return };
        if let Some((_, reason)) = lease.hard_deadline().filter(|(at, _)| *at <= now) {
            self.end(id, &lease.generation.clone(), reason, now);
        }
    }

    /// Ends a running lease whose deadline has come. Before an idle one, ask its runner and tell
    /// [`runner_idle`](Self::runner_idle).
    pub fn expire(&mut self, id: &LeaseId, now: u64) {
        let Some(lease) = self.get(id).filter(|it| it.state == LeaseState::Running) else { return };
        if let Some((_, reason)) = lease.deadline(&self.limits).filter(|(at, _)| *at <= now) {
            self.end(id, &lease.generation.clone(), reason, now);
        }
    }

    /// Forgets the ids whose last lease ended long ago, and the oldest beyond a bound.
    pub fn forget_old(&mut self, now: u64) {
        let past = self.entries.iter().filter(|(_, entry)| entry.live().is_none());
        let mut past: Vec<_> = past.map(|(id, entry)| (entry.ended_at, id)).collect();
        let surplus = past.len().saturating_sub(MOST_REMEMBERED);
        if surplus > 0 {
            past.select_nth_unstable(surplus);
        }
        let old = |(index, (at, _)): &(usize, (u64, _))| {
            *index < surplus || now.saturating_sub(*at) >= REMEMBERED_MS
        };
        let gone: Vec<_> =
            past.into_iter().enumerate().filter(old).map(|(_, (_, id))| id.clone()).collect();
        for id in gone {
            self.entries.remove(&id);
            self.changed.insert(id);
        }
    }
}
