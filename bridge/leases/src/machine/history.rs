//! What becomes of a history: it is read, outlasts its sandbox or goes with it, expires, and is metered.

use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::history::{Chain, Chains, Log, MOST_READ_BYTES};
use bridge_wire::lease::Limits;
use bridge_wire::usage::Totals;

use super::{Halt, Machine, Progress, Waiter, finished};
use crate::effects::{Reply, Task};
use crate::history::{History, Storage};
use crate::tasks::Work;
use crate::usage::{DAY_MS, Entry, day_of};

impl Machine {
    pub(super) fn most_history_bytes(&self) -> u64 {
        self.ledger.lease.as_ref().map_or(Limits::default(), |it| it.limits).max_history_bytes
    }

    /// The chains, with a last step that has the workspace as it is now. This wakes no sleeper.
    pub(super) fn list_chains(&mut self, waiter: &Waiter) -> Progress<Chains> {
        self.view(None)?;
        let trouble = self.flush_steps(waiter.work, false)?;
        // A step that has been shown is never taken back.
        _ = finished(self.recorded())?;
        let history = &self.ledger.history;
        let trouble = if self.is_recording() { trouble } else { history.trouble() };
        Ok(Chains { chains: history.chains.clone(), trouble, now: self.now })
    }

    pub(super) fn read_log(
        &self,
        chain: u64,
        log: Log,
        offset: u64,
        length: u64,
    ) -> Progress<Reply> {
        let found =
            self.ledger.history.chains.iter().find(|it| it.id == chain).ok_or_else(|| {
                let message = format!("the history of {} no longer has step {chain}", self.id);
                ErrorBody::new(ErrorCode::InvalidRequest, message)
                    .with_hint("`host-harness history` lists the steps that it has")
            })?;
        if length > MOST_READ_BYTES || offset.saturating_add(length) > found.length(log) {
            let message =
                format!("a read must be within its log, and of {MOST_READ_BYTES} bytes at most");
            return Err(ErrorBody::invalid(message).into());
        }
        Ok(Reply::Log { chain, log, offset, length })
    }

    /// Deletes the chains that have outlasted a sandbox of the lease that is named.
    pub(super) fn discard_history(&mut self, waiter: &Waiter) -> Progress<()> {
        let named = waiter.request.target.generation.as_ref();
        let is_meant = |it: &Chain| it.kept_until.is_some() && Some(&it.generation) == named;
        if self.ledger.history.chains.iter().any(is_meant) {
            self.meter_storage();
            self.ledger.history.drop_chains(is_meant);
            self.info("history_discarded", "the history that had been kept is deleted".into());
        }
        self.pruned()
    }

    /// The sandbox has gone for good. Its steps go too if its owner has said that they may.
    pub(super) fn close_history(&mut self, is_kept: bool) {
        self.incoming = None;
        if self.ledger.history.is_empty() {
            return;
        }
        self.meter_storage();
        let most_bytes = self.most_history_bytes();
        let history = &mut self.ledger.history;
        let has_steps = history.chains.iter().any(|chain| chain.kept_until.is_none());
        history.position = None;
        history.not_stored = None;
        history.has_strays |= history.has_logs;
        if is_kept {
            history.outlast_sandbox(self.now, most_bytes);
        } else {
            history.drop_chains(|chain| chain.kept_until.is_none());
        }
        if let Some(kept) = self.ledger.history.kept().filter(|_| is_kept && has_steps) {
            let message = format!("its history is kept: {}", kept.how_to_get(&self.id));
            self.warn("history_kept", message);
        }
    }

    /// For a new lease under the same id.
    pub(super) fn begin_history(&mut self) {
        let history = &mut self.ledger.history;
        history.has_begun = false;
        history.not_made = None;
        history.reached.clear();
    }

    pub(super) fn tend_history(&mut self, is_alarm: bool) {
        let now = self.now;
        if is_alarm && !self.ledger.history.chains.is_empty() {
            self.meter_storage();
        }
        if self.ledger.history.expires_at().is_some_and(|at| at <= now) {
            self.meter_storage();
            self.ledger.history.drop_chains(|it| it.kept_until.is_some_and(|at| at <= now));
            self.info("history_expired", "the history that had been kept has expired".into());
        }
        if !self.tasks.is_resting(Work::Pruning)
            && let Err(Halt::Refuse(error)) = self.prune()
        {
            self.log_warning("prune_delayed", format!("old steps will be deleted later: {error}"));
            self.tasks.rest(Work::Pruning);
        }
        self.tend_steps();
    }

    /// Deletes the logs that no chain has, once no record names them and nothing writes to them.
    fn prune(&mut self) -> Progress<()> {
        if self.tasks.awaits(Work::Storing)
            || self.incoming.is_some() && self.tasks.is_under_way(Work::Storing)
        {
            return Ok(());
        }
        self.tasks.forget(Work::Storing);
        if !self.ledger.history.has_strays {
            return Ok(());
        }
        // On a full disk this is what makes room for the record.
        if !self.tasks.is_under_way(Work::Pruning) {
            _ = finished(self.recorded())?;
        }
        let keep = Vec::from_iter(self.ledger.history.chains.iter().map(|chain| chain.id));
        self.run(Work::Pruning, Task::Prune { keep: keep.clone() })?;
        if self.tasks.awaits(Work::Pruning) {
            return Ok(());
        }
        self.tasks.forget(Work::Pruning);
        self.ledger.history.has_strays = false;
        if keep.is_empty() && self.ledger.open_lease().is_none() {
            self.ledger.history = History::default();
        }
        self.changed = true;
        Ok(())
    }

    pub(super) fn pruned(&self) -> Progress<()> {
        match (self.ledger.history.has_strays, self.tasks.is_resting(Work::Pruning)) {
            (false, _) => Ok(()),
            (true, false) => Err(Halt::Wait),
            (true, true) => {
                Err(ErrorBody::new(ErrorCode::Unavailable, "old steps can't be deleted now").into())
            }
        }
    }

    /// Brings the count of storage up to now. A day that is over goes to the usage book.
    pub(super) fn count_storage(&mut self) {
        let kib = self.ledger.history.bytes().div_ceil(1024);
        if kib == 0 {
            self.ledger.history.storage = Storage { since: self.now, until: self.now, kib_ms: 0 };
        }
        while self.ledger.history.storage.until < self.now {
            let storage = &mut self.ledger.history.storage;
            let midnight = u64::from(day_of(storage.since) + 1) * DAY_MS;
            let until = self.now.min(midnight);
            storage.kib_ms += kib * (until - storage.until);
            storage.until = until;
            if until == midnight {
                self.book_storage();
                self.ledger.history.storage = Storage { since: until, until, kib_ms: 0 };
            }
        }
    }

    pub(super) fn meter_storage(&mut self) {
        if !self.ledger.history.chains.is_empty() {
            self.count_storage();
            self.book_storage();
        }
    }

    fn book_storage(&mut self) {
        let Storage { since, kib_ms, .. } = self.ledger.history.storage;
        let history_kib_seconds = kib_ms / 1000;
        let Some(lease) = self.ledger.lease.as_ref().filter(|_| history_kib_seconds > 0) else {
            return;
        };
        let nano_usd =
            self.policy.prices.clone().unwrap_or_default().of_storage(history_kib_seconds);
        self.add_unmetered(Entry {
            key: format!("history-{}-{since}", self.id),
            lease: self.id.clone(),
            owner: lease.terms.owner.clone(),
            instance_type: lease.blueprint.instance_type.clone(),
            day: day_of(since),
            started_at: since,
            totals: Totals { history_kib_seconds, nano_usd, ..Totals::default() },
        });
    }
}
