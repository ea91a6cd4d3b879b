//! A lease's outbound traffic: what it may reach, and the secrets that are put in on the way.

use bridge_wire::egress::{Change, Egress, NetworkReport, Outbound, Secret, Verdict};
use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::spec::Network;

use super::{Machine, Progress, Waiter, finished};
use crate::effects::Task;
use crate::record::State;
use crate::request::Target;

impl Machine {
    pub(super) fn traffic(&mut self) -> Progress<&mut NetworkReport> {
        let lease = self.lease()?;
        let egress = lease.egress();
        Ok(lease.network.get_or_insert(NetworkReport::new(egress)))
    }

    /// Refuses a lease whose traffic does not pass through the bridge. It says whether there is
    /// any way out at all.
    fn check_governed(&mut self, target: &Target, change: &Change) -> Progress<bool> {
        self.open(target)?;
        let lacks_gateway = self.gateway.is_none() && self.is_up();
        let (lease, policy) = self.lease_and_policy()?;
        let spec = lease.spec(policy);
        let (why, hint) = match spec.network {
            Some(Network::None) if change.allow.is_empty() && change.protect.is_empty() => {
                return Ok(false);
            }
            Some(Network::None) => {
                ("has no network at all", "acquire a lease with allowedHosts or `--allow-host`")
            }
            _ if !policy.has_gateways && spec.egress.is_some() => return Ok(true),
            _ if !policy.has_gateways => (
                "has no allow-list, and can't be given one now",
                "acquire a lease with allowedHosts or `--allow-host`; `*` allows every host",
            ),
            _ if !policy.isolation_of(&spec).has_namespaces() => (
                "has no network of its own, which takes bubblewrap or an image",
                "`host-harness doctor` says how to get bubblewrap; then acquire another lease",
            ),
            Some(Network::Shared) if !lease.boot.shares_network => (
                "shares this machine's network, where the bridge can't see its traffic",
                "acquire a lease without `--network shared`",
            ),
            _ if lacks_gateway => (
                "was started by an earlier release, with no gateway",
                "put it to sleep with `host-harness lease sleep`, and it wakes with one",
            ),
            _ => return Ok(true),
        };
        let message = format!("lease {} {why}", self.id);
        Err(ErrorBody::new(ErrorCode::Unsupported, message).with_hint(hint).into())
    }

    fn is_up(&mut self) -> bool {
        self.lease().is_ok_and(|lease| lease.state == State::Running && lease.sleep.is_awake())
    }

    pub(super) fn change_network(
        &mut self,
        waiter: &mut Waiter,
        change: &Change,
    ) -> Progress<NetworkReport> {
        if !self.check_governed(&waiter.request.target, change)? {
            return Ok(NetworkReport::new(Egress::default()));
        }
        let is_question = *change == Change::default();
        if !is_question && !waiter.has_acted {
            let mut egress = self.lease()?.egress();
            egress.allowed_hosts.retain(|host| !change.close && !change.allow.contains(host));
            egress.is_open &= !change.close && change.protect.is_empty();
            egress.protected.extend(change.protect.iter().cloned());
            egress.allow(change.allow.clone());
            egress.check().map_err(ErrorBody::invalid)?;
            self.policy.check_ports(&egress)?;
            let count = egress.allowed_hosts.len();
            self.traffic()?.egress = egress;
            waiter.has_acted = true;
            self.info("network", format!("its allow-list now has {count} entries"));
        }
        self.enforce_and_count(waiter.work)?;
        if is_question {
            return Ok(self.traffic()?.clone());
        }
        if change.close && !self.policy.has_gateways {
            self.run(waiter.work, Task::Disconnect { port: None })?;
        }
        if self.is_up() {
            self.prepare_runner(waiter.work)?;
        }
        self.recorded()?;
        Ok(self.traffic()?.clone())
    }

    /// Only a host's first request is saved at once. Its count is saved with the lease's activity.
    pub(super) fn judge(&mut self, target: &Target, outbound: &Outbound) -> Progress<Verdict> {
        if !self.check_governed(target, &Change::default())? {
            return Ok(Verdict::Blocked { message: "this sandbox has no network".into() });
        }
        let verdict = self.rules()?.decide(outbound);
        let allowed = matches!(verdict, Verdict::Allowed { .. });
        self.changed |= self.traffic()?.count(&outbound.host, outbound.port, allowed);
        Ok(verdict)
    }

    /// A command that brings a new value waits for the save, but runs even if that fails.
    pub(super) fn keep_secrets(&mut self, waiter: &Waiter, secrets: &[Secret]) -> Progress<()> {
        let target = &waiter.request.target;
        let protected = self.open(target)?.network.as_ref().map(|it| &it.egress.protected);
        let is_protected = |name| protected.is_some_and(|names| names.contains_key(name));
        if let Some(Secret { name, .. }) = secrets.iter().find(|it| !is_protected(&it.name)) {
            let message = format!("lease {} does not protect the variable {name:.80}", self.id);
            let hint = "acquire a new lease with that variable in protectedVariables or `--secret`";
            return Err(ErrorBody::new(ErrorCode::Unsupported, message).with_hint(hint).into());
        }
        self.changed |= self.vault.add_secrets(secrets);
        _ = finished(self.recorded())?;
        self.enforce(waiter.work)
    }
}
