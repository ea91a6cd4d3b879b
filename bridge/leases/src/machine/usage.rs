//! Metering a lease's sandboxes, sending that to the usage book, and holding runs to their budgets.

use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::ids::Generation;
use bridge_wire::lease::Acquire;
use bridge_wire::runner::RunnerStatus;
use bridge_wire::usage::dollars;

use super::{Halt, Machine, Progress, Waiter};
use crate::effects::{Outcome, RunnerCall, Task};
use crate::endpoint::Endpoint;
use crate::holders::Holder;
use crate::record::Record;
use crate::request::Target;
use crate::slots::Slot;
use crate::tasks::Work;
use crate::usage::{Entry, KEPT_ENTRY_DAYS, day_of};

/// How many entries wait for a book that can't be reached. The oldest of any more are lost.
const MOST_UNMETERED: usize = 64;
/// How long the end of a sandbox waits to learn its CPU time.
const LAST_READING_MS: u64 = 500;
/// How long a sandbox is taken to have run on while no machine was there to see it stop.
const UNSEEN_STOP_MS: u64 = 60_000;

impl Machine {
    /// Brings the meter up to that time. What it has counted goes to the book after the next save.
    pub(super) fn count_usage(&mut self, until: u64) {
        let Some(lease) = &mut self.ledger.lease else { return };
        let instance_type = lease.blueprint.instance_type.clone();
        let stretches = lease.meter.advance(until, self.policy.rates(&instance_type));
        let entries = Vec::from_iter(stretches.into_iter().map(|stretch| Entry {
            key: format!("{}-{}-{}", lease.generation, stretch.started_at, stretch.number),
            lease: self.id.clone(),
            owner: lease.terms.owner.clone(),
            instance_type: instance_type.clone(),
            day: day_of(stretch.started_at),
            started_at: stretch.started_at,
            totals: stretch.totals,
        }));
        entries.into_iter().for_each(|entry| self.add_unmetered(entry));
    }

    pub(super) fn add_unmetered(&mut self, entry: Entry) {
        let unmetered = &mut self.ledger.unmetered;
        unmetered.retain(|other| other.key != entry.key);
        unmetered.push(entry);
        unmetered.drain(..unmetered.len().saturating_sub(MOST_UNMETERED));
        self.changed = true;
    }

    pub(super) fn stop_meter(&mut self, at: u64) {
        self.count_usage(at.min(self.now));
        self.ledger.lease.iter_mut().for_each(|lease| lease.meter.end_stretch());
    }

    /// For a stop that this bridge asked for, and that an earlier machine may have seen long ago.
    pub(super) fn stop_meter_after_stop(&mut self) {
        let counted_until = self.ledger.lease.as_ref().and_then(|it| it.meter.counted_until());
        self.stop_meter(counted_until.unwrap_or(0) + UNSEEN_STOP_MS);
    }

    /// Asks the runner of a sandbox that is about to be stopped. Any answer will do, or none.
    pub(super) fn read_last_cpu_time(&mut self, work: Work) -> Progress<()> {
        let lease = self.ledger.lease.as_ref().filter(|it| it.meter.counted_until().is_some());
        let Some(boot_id @ Some(_)) = lease.map(|lease| lease.boot.id.clone()) else {
            return Ok(());
        };
        let path = Endpoint::STATUS.path().into();
        let call = RunnerCall { path, body: None, boot_id, timeout_ms: LAST_READING_MS };
        if let Outcome::Answered { body, .. } =
            self.tasks.run(work, Task::Call(call)).ok_or(Halt::Wait)?
            && let Ok(RunnerStatus { cpu_ms, .. }) = serde_json::from_str(&body)
            && let Some(lease) = &mut self.ledger.lease
        {
            lease.meter.hear_cpu_time(cpu_ms);
        }
        Ok(())
    }

    /// An entry is sent only once it is in the record, so that a new machine can't count it again
    /// under another key.
    pub(super) fn tend_book(&mut self) {
        match self.tasks.take(Work::Metering) {
            Some(Outcome::Failed { error }) => {
                self.tasks.rest(Work::Metering);
                let message = format!("its usage will be recorded later: {error}");
                self.log_warning("usage_delayed", message);
            }
            Some(_) => {
                self.ledger.unmetered.retain(|entry| !self.metering.contains(entry));
                // While a sandbox runs, the next save comes soon enough.
                self.changed |= self.ledger.slot() != Some(Slot::Running);
            }
            None => {}
        }
        let today = day_of(self.now);
        self.ledger.unmetered.retain(|entry| entry.day + KEPT_ENTRY_DAYS > today + 1);
        let is_free =
            !self.tasks.is_resting(Work::Metering) && !self.tasks.is_under_way(Work::Metering);
        if is_free && !self.ledger.unmetered.is_empty() && self.recorded().is_ok() {
            self.metering = self.ledger.unmetered.clone();
            self.tasks.run(Work::Metering, Task::Meter { entries: self.metering.clone() });
        }
    }

    /// Waits for the book to have all that has been counted, unless that can't be done now.
    pub(super) fn metered(&self) -> Progress<()> {
        let is_stuck = self.tasks.is_resting(Work::Metering) || self.save_error.is_some();
        (self.ledger.unmetered.is_empty() || is_stuck).then_some(()).ok_or(Halt::Wait)
    }

    pub(super) fn meter_now(&mut self, waiter: &mut Waiter) -> Progress<()> {
        if !waiter.has_acted && self.lease().is_ok() {
            self.read_last_cpu_time(waiter.work)?;
            self.count_usage(self.now);
            self.meter_storage();
            waiter.has_acted = true;
        }
        self.metered()
    }

    /// A run that joins sets all the terms, so no budget of an earlier run's is left to it.
    pub(super) fn begin_joined_run(&mut self, acquire: &Acquire) -> Progress<()> {
        self.begin_run(&acquire.generation, acquire.keeping.budget_nano_usd, |lease| {
            let alone = !lease.holders.has_other_than(None);
            lease.meter.split();
            lease.terms.owner = acquire.owner.clone();
            if alone {
                lease.meter.drop_budget();
            }
            alone
        })
    }

    /// `replaced` is the holder whose place the run takes.
    pub(super) fn begin_resumed_run(
        &mut self,
        run: &Generation,
        budget: Option<u64>,
        replaced: Option<u64>,
    ) -> Progress<()> {
        let holds = |it: &Holder| it.held_until.is_some() && Some(it.id) != replaced;
        self.begin_run(run, budget, |lease| !lease.holders.present.iter().any(holds))
    }

    /// Counts what follows as this run's, once however often its request is repeated. `take_up` says
    /// whether the run is alone, and so shares no budget.
    fn begin_run(
        &mut self,
        run: &Generation,
        budget: Option<u64>,
        take_up: impl FnOnce(&mut Record) -> bool,
    ) -> Progress<()> {
        if self.lease()?.meter.has_begun(run) {
            return Ok(());
        }
        self.count_usage(self.now);
        let (lease, policy) = self.lease_and_policy()?;
        let alone = take_up(lease);
        lease.meter.begin_run(run, budget, alone, policy.rates(&lease.blueprint.instance_type));
        self.changed = true;
        Ok(())
    }

    pub(super) fn warn_of_budget(&mut self) -> Progress<()> {
        let now = self.now;
        let lease = self.lease()?;
        if lease.meter.warns_at().is_some_and(|at| at <= now) {
            lease.meter.note_warning();
            let budget = lease.budget();
            self.warn("budget_warning", format!("it has used 80% of its budget of {budget}"));
        }
        Ok(())
    }

    /// Past its budget, a lease takes only the commands that fetch the work of a stopped agent.
    pub(super) fn check_budget(&mut self, target: &Target) -> Progress<()> {
        let now = self.now;
        let lease = self.open(target)?;
        if !lease.meter.is_spent(now) {
            return Ok(());
        }
        let why = lease.budget_is_spent();
        if !lease.is_out_of_time(now) {
            if target.starts_agent {
                let message = format!("no agent may start on lease {}, because {why}", self.id);
                return Err(ErrorBody::new(ErrorCode::OverBudget, message).into());
            }
            // The stop would end this command too.
            return lease.meter.stops_commands_at().map_or(Ok(()), |_| Err(Halt::Wait));
        }
        let message = format!("lease {} was put to sleep, because {why}", self.id);
        let hint = "its files are kept: resume it with a new maxCostUsd or `--budget`, or fork it";
        Err(ErrorBody::new(ErrorCode::OverBudget, message).with_hint(hint).into())
    }

    pub(super) fn check_daily_cap(&mut self) -> Progress<()> {
        let lease = self.lease()?;
        let Some(cap) = lease.limits.max_daily_nano_usd else { return Ok(()) };
        let day = day_of(lease.created_at);
        match self.run(Work::Starting, Task::ReadSpent { day })? {
            Outcome::Spent { nano_usd } if nano_usd >= cap => {
                let spent = dollars(nano_usd);
                let cap = dollars(cap);
                let message = format!(
                    "today's sandboxes have cost {spent}, and the bridge's daily cap is {cap}"
                );
                let hint = "wait for midnight UTC, or raise MAX_DAILY_COST_USD";
                Err(ErrorBody::new(ErrorCode::OverBudget, message).with_hint(hint).into())
            }
            _ => Ok(()),
        }
    }
}
