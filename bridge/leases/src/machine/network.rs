//! A lease's outbound traffic: what it may reach, and the secrets that are put in on the way.

use bridge_wire::egress::{self, Change, NetworkReport, Outbound, Secret, Verdict};
use bridge_wire::error::{ErrorBody, ErrorCode};

use super::{Machine, Progress, Waiter, finished};
use crate::effects::Task;
use crate::record::State;
use crate::request::Target;

impl Machine {
    fn traffic(&mut self, target: &Target) -> Progress<&mut NetworkReport> {
        self.open(target)?;
        let Some(traffic) = self.ledger.lease.as_mut().and_then(|it| it.network.as_mut()) else {
            let message =
                format!("lease {} has no allow-list, and can't be given one now", self.id);
            let hint = "acquire a lease with allowedHosts or `--allow-host`; `*` allows every host";
            return Err(ErrorBody::new(ErrorCode::Unsupported, message).with_hint(hint).into());
        };
        Ok(traffic)
    }

    pub(super) fn change_network(
        &mut self,
        waiter: &mut Waiter,
        change: &Change,
    ) -> Progress<NetworkReport> {
        let target = &waiter.request.target.clone();
        if *change == Change::default() {
            return Ok(self.traffic(target)?.clone());
        }
        if !waiter.has_acted {
            let mut egress = self.traffic(target)?.egress.clone();
            egress.allowed_hosts.retain(|host| !change.close && !change.allow.contains(host));
            egress.allow(change.allow.clone());
            egress.check().map_err(ErrorBody::invalid)?;
            self.policy.check_ports(&egress)?;
            let count = egress.allowed_hosts.len();
            self.traffic(target)?.egress = egress;
            waiter.has_acted = true;
            self.info("network", format!("its allow-list now has {count} entries"));
        }
        if change.close {
            self.run(waiter.work, Task::Disconnect { port: None })?;
        }
        if self.lease()?.state == State::Running && self.lease()?.sleep.is_awake() {
            self.prepare_runner(waiter.work)?;
        }
        self.recorded()?;
        Ok(self.traffic(target)?.clone())
    }

    /// Only a host's first request is saved at once. Its count is saved with the lease's activity.
    pub(super) fn judge(&mut self, target: &Target, outbound: &Outbound) -> Progress<Verdict> {
        let now = self.now;
        let lease = self.open(target)?;
        if lease.meter.is_spent(now) {
            let message = format!("Blocked by the sandbox: {}", lease.budget_is_spent());
            return Ok(Verdict::Blocked { message });
        }
        let egress = self.traffic(target)?.egress.clone();
        let verdict = egress::decide(&egress, &self.vault.secrets, outbound);
        let allowed = matches!(verdict, Verdict::Allowed { .. });
        self.changed |= self.traffic(target)?.count(&outbound.host, outbound.port, allowed);
        Ok(verdict)
    }

    /// A command that brings a new value waits for the save, but runs even if that fails.
    pub(super) fn keep_secrets(&mut self, target: &Target, secrets: &[Secret]) -> Progress<()> {
        let protected = self.open(target)?.network.as_ref().map(|it| &it.egress.protected);
        let is_protected = |name| protected.is_some_and(|names| names.contains_key(name));
        if let Some(Secret { name, .. }) = secrets.iter().find(|it| !is_protected(&it.name)) {
            let message = format!("lease {} does not protect the variable {name:.80}", self.id);
            let hint = "acquire a new lease with that variable in protectedVariables or `--secret`";
            return Err(ErrorBody::new(ErrorCode::Unsupported, message).with_hint(hint).into());
        }
        self.changed |= self.vault.add_secrets(secrets);
        finished(self.recorded()).map(drop)
    }
}
