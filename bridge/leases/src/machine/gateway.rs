//! Keeps a local sandbox's gateway told of the rules, and hears from it what was asked for.

use bridge_wire::egress::gateway::Rules;

use super::{Halt, Machine, Progress, Sandbox};
use crate::effects::{Outcome, Task};
use crate::tasks::Work;

impl Machine {
    pub(super) fn rules(&mut self) -> Progress<Rules> {
        let now = self.now;
        let secrets = self.vault.secrets.clone();
        let lease = self.lease()?;
        let halted = lease.meter.is_spent(now).then(|| lease.budget_is_spent());
        Ok(Rules { egress: lease.egress(), secrets, halted })
    }

    pub(super) fn has_gateway(&self) -> bool {
        self.gateway.is_some() && matches!(self.sandbox, Sandbox::Running { .. })
    }

    /// Waits until the gateway, if one runs, goes by the rules as they are now.
    pub(super) fn enforce(&mut self, work: Work) -> Progress<()> {
        let rules = Some(self.rules()?);
        let is_told = self.gateway.as_ref().is_none_or(|gateway| gateway.rules == rules);
        if is_told { Ok(()) } else { self.enforce_and_count(work) }
    }

    /// The same, but it asks the gateway even if that has the rules, to bring the counts up to date.
    pub(super) fn enforce_and_count(&mut self, work: Work) -> Progress<()> {
        if self.has_gateway() {
            let rules = self.rules()?;
            let known = self.gateway.as_mut().and_then(|gateway| gateway.rules.take());
            let told = self.run(work, Task::Enforce { rules: rules.clone() });
            // While other rules are on their way, it may go by either.
            let known = if told.is_ok() { Some(rules) } else { known.filter(|it| *it == rules) };
            self.gateway.iter_mut().for_each(|gateway| gateway.rules = known.clone());
            told?;
        }
        Ok(())
    }

    /// No request comes when a budget runs out. And a keeper that is killed takes its counts along,
    /// so they are fetched at each alarm.
    pub(super) fn tend_gateway(&mut self, is_alarm: bool) {
        let is_due = is_alarm || self.tasks.is_under_way(Work::Enforcing);
        if is_due && !matches!(self.enforce_and_count(Work::Enforcing), Err(Halt::Wait)) {
            self.tasks.forget(Work::Enforcing);
        }
    }

    /// This is done as the outcome arrives, since the work that asked for it may see it many times.
    pub(super) fn add_counts(&mut self, outcome: &Outcome) {
        let Outcome::Counted { asked, unlisted } = outcome else { return };
        if asked.is_empty() && *unlisted == 0 {
            return;
        }
        let Ok(traffic) = self.traffic() else { return };
        traffic.unlisted += unlisted;
        let new_hosts = asked.iter().filter(|more| traffic.add(more)).count();
        self.changed |= new_hosts > 0;
    }
}
