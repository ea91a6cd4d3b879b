//! An agent's work, from the agent's start until a client says that it has a copy.
//!
//! Meanwhile the lease sleeps where it would have ended, and a run's destroy waits. A spent budget
//! stops the commands first, and the sandbox only after a grace in which the work can be fetched.

use bridge_wire::lease::Lease;
use bridge_wire::runner::Stop;

use super::{Halt, Machine, Progress, Waiter, finished};
use crate::request::Target;
use crate::tasks::Work;

impl Machine {
    /// An agent starts only once a new machine would know to keep its work, or the disk has refused.
    pub(super) fn admit_agent(&mut self, waiter: &mut Waiter) -> Progress<()> {
        let holder = waiter.request.target.holder;
        let lease = self.awake(waiter)?;
        let Some(holder) = holder.filter(|holder| lease.holders.claim(*holder)) else {
            return Ok(());
        };
        if lease.unfetched_by.replace(holder) != Some(holder) {
            let message =
                format!("holder {holder} started an agent, whose work is kept until fetched");
            self.info("agent_started", message);
        }
        self.prepare_runner(waiter.work)?;
        finished(self.recorded()).map(drop)
    }

    pub(super) fn fetched(&mut self, target: &Target) -> Progress<Lease> {
        let unfetched_by = &mut self.open(target)?.unfetched_by;
        if let Some(holder) = unfetched_by.take_if(|holder| Some(*holder) == target.holder) {
            self.info("fetched", format!("the work of holder {holder} has been fetched"));
            self.end_if_free();
        }
        self.view(None)
    }

    /// Ends every command once the budget is spent, which begins the grace.
    pub(super) fn halt_spent_agent(&mut self) -> Progress<()> {
        let now = self.now;
        let lease = self.lease()?;
        let is_due = lease.meter.stops_commands_at().is_some_and(|at| at <= now);
        if !is_due || lease.unfetched_by.is_none() || self.tasks.is_resting(Work::Halting) {
            return Ok(());
        }
        match self.stop_commands(Work::Halting, Stop::default()) {
            Err(Halt::Wait) => {}
            Err(Halt::Refuse(_)) => self.tasks.rest(Work::Halting),
            Ok(()) => {
                let lease = self.lease()?;
                lease.meter.note_stop();
                let why = lease.budget_is_spent();
                self.warn("budget_stop", format!("its commands were stopped, because {why}"));
                self.tasks.forget(Work::Halting);
            }
        }
        Ok(())
    }
}
