//! A lease as clients see it.

use bridge_wire::history::Summary;
use bridge_wire::ids::LeaseId;
use bridge_wire::lease::{Holder, Isolation, Lease, LeaseState, Saved};
use bridge_wire::preview::Preview;

use crate::ledger::Ledger;
use crate::policy::Policy;
use crate::record::State;

impl Ledger {
    /// The id's latest lease, ended or not, without its commands and events.
    pub fn view(&self, id: &LeaseId, policy: &Policy, now: u64) -> Option<Lease> {
        let lease = self.lease.as_ref()?;
        let mut bridge = policy.info(policy.limits.clone().unwrap_or(lease.limits));
        let spec = lease.spec(policy);
        let next_isolation = policy.isolation_of(&spec);
        bridge.isolation = lease.boot.isolation.unwrap_or(next_isolation);
        bridge.caveat = None;
        let holders = lease.holders.present.iter().map(|holder| Holder {
            id: holder.id,
            run_id: holder.run_id.clone(),
            held_until: holder.held_until,
        });
        let previews = lease.previews.live().filter(|it| lease.is_open() && it.expires_at > now);
        let previews =
            previews.map(|it| Preview { port: it.port, url: None, expires_at: it.expires_at });
        let state = match lease.state {
            State::Starting => LeaseState::Starting,
            State::Running if lease.sleep.asleep_since().is_some() => LeaseState::Asleep,
            State::Running => LeaseState::Running,
            State::Ending => LeaseState::Ending,
            State::Ended => LeaseState::Ended,
        };
        // A sandbox that ran with no isolation had a path of this machine, and will wake without it.
        let will_move = lease.boot.isolation == Some(Isolation::None)
            && next_isolation.has_namespaces()
            && lease.sleep.files().is_some();
        let asked_cwd = lease.terms.asked_cwd.clone().filter(|_| will_move);
        let files = lease.sleep.files().or(lease.sleep.restored.as_ref());
        let saved = files.filter(|_| lease.is_open()).and_then(|files| {
            Some(Saved {
                bytes: files.bytes,
                kept_until: files.kept_until(policy)?,
                has_older_image: policy.has_other_image_than(&files.bridge_image),
                rolled_back_to: lease.sleep.rolled_back_to,
            })
        });
        Some(Lease {
            id: id.clone(),
            generation: lease.generation.clone(),
            holder: None,
            holders: holders.collect(),
            state,
            sleeps: lease.terms.sleeps,
            saving: lease.terms.saving,
            saved,
            unfetched_by: lease.unfetched_by.filter(|_| lease.is_open()),
            end_reason: lease.end_reason,
            end_cause: lease.end_cause.clone(),
            name: lease.name.clone(),
            spec,
            owner: lease.terms.owner.clone(),
            remote_cwd: asked_cwd.unwrap_or(lease.terms.remote_cwd.clone()),
            reusable: lease.reusable,
            keep_alive: lease.terms.keep_alive,
            created_at: lease.created_at,
            last_active_at: lease.last_active_at,
            held_until: lease.holders.holds().max(),
            expires_at: lease.terms.expires_at,
            deadline: lease.deadline(policy.start_limit_ms).map(|deadline| deadline.at),
            now,
            bridge,
            commands: Vec::new(),
            events: Vec::new(),
            ports: Vec::new(),
            previews: previews.collect(),
            history: Summary {
                is_on: lease.has_history,
                steps: self.history.chains.iter().map(|chain| chain.steps).sum(),
                bytes: self.history.bytes(),
                most_bytes: lease.limits.max_history_bytes,
                trouble: self.history.trouble(),
                kept: self.history.kept(),
            },
            spending: lease.meter.spending(now, policy.rates(&lease.blueprint.instance_type)),
        })
    }
}
