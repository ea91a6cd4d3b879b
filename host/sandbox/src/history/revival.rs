//! New sandboxes that start from a step, even of a lease that has ended.

use bridge_wire::ids::numbered;
use host_runtime::{LeaseRequest, Network, Result, Spec, Step};

use super::steps::History;
use crate::git::Channel;
use crate::sandbox::Sandbox;
use crate::words::now_ms;
use crate::workspace::Workspace;

/// How long a sandbox that only hands work over may live, should its client be killed.
const REVIVAL_MS: u64 = 3 * 3_600_000;

/// A sandbox in which git can be asked about a step. A `.git` that a sandbox wrote can make git run
/// programs, so it is never opened on this machine.
pub struct Revived {
    pub sandbox: Sandbox,
    /// The lease whose step it has.
    source: String,
}

impl Revived {
    /// What is fetched through it arrives under the name of the step's own lease.
    pub fn git(&self) -> Channel<'_> {
        self.sandbox.git().fetching_as(&self.source)
    }

    /// If this fails, the sandbox expires.
    pub async fn end(self) {
        _ = self.sandbox.discard().await;
    }
}

impl History {
    /// Makes `count` leases whose workspaces are as at a step, or none at all. They are named as
    /// [`Sandbox::fork`] names them.
    ///
    /// While the step's lease [can be forked](Self::forks_whole), they have all else that it has now.
    /// Otherwise they are new sandboxes within its bounds, and have none of its variables.
    pub async fn fork(&self, id: u64, request: &LeaseRequest, count: u32) -> Result<Vec<Sandbox>> {
        let step = self.step(id)?;
        let mut forks = Vec::new();
        let made = async {
            if self.forks_whole(step) {
                forks = Sandbox::of(&self.environment, self.view.lease.clone())
                    .fork(request, count)
                    .await?;
            }
            for number in forks.len() as u32 + 1..=count {
                let name = request.name.as_ref().map(|name| numbered(name, number, count));
                let request = self.within_bounds(step, LeaseRequest { name, ..request.clone() });
                forks.push(Sandbox::open(&self.environment, &request).await?);
                if let Some(record) =
                    Workspace::of(&self.environment, &step.lease)?.hold_record().await?
                {
                    forks[forks.len() - 1].workspace()?.inherit(&record)?;
                }
            }
            for fork in &forks {
                self.put_in(fork, step).await?;
            }
            Ok(())
        };
        if let Err(error) = made.await {
            for fork in &forks {
                _ = fork.discard().await;
            }
            return Err(error);
        }
        Ok(forks)
    }

    /// Whether a fork from this step has the tools, the variables and the secrets of its lease.
    pub fn forks_whole(&self, step: &Step) -> bool {
        let is_covered = self.view.history.is_on && self.trouble.is_none();
        let is_latest = step.lease.generation() == self.view.lease.generation();
        is_latest && is_covered && self.view.end_reason.is_none()
    }

    /// Starts a sandbox that has the workspace as at a step, and no mounts.
    pub async fn revive(&self, id: u64) -> Result<Revived> {
        let step = self.step(id)?;
        let expires_at = Some(now_ms() + REVIVAL_MS);
        let mut request = self
            .within_bounds(step, LeaseRequest { expires_at, ..LeaseRequest::by_hand("recover") });
        request.spec.mounts.clear();
        request.budget_nano_usd = None;
        let sandbox = Sandbox::open(&self.environment, &request).await?;
        let revived = Revived { sandbox, source: step.lease.id.clone() };
        match self.put_in(&revived.sandbox, step).await {
            Ok(()) => Ok(revived),
            Err(error) => {
                revived.end().await;
                Err(error)
            }
        }
    }

    async fn put_in(&self, sandbox: &Sandbox, step: &Step) -> Result<()> {
        let own =
            sandbox.history_before_restore(self.environment.show(sandbox.id()).await?).await?;
        sandbox.restore(&own, self, Some(step)).await.map(drop)
    }

    /// The files may be ones that were kept from the network, so a new sandbox reaches no more.
    fn within_bounds(&self, step: &Step, request: LeaseRequest) -> LeaseRequest {
        let had = self.view.spec.clone();
        let is_closed = had.allowed_hosts.as_ref().is_some_and(Vec::is_empty);
        let network = had.network.filter(|it| *it != Network::Private);
        let spec = Spec {
            network: if is_closed {
                Some(Network::None)
            } else {
                network.filter(|_| had.allowed_hosts.is_none())
            },
            allowed_hosts: had.allowed_hosts.clone().filter(|_| !is_closed),
            env: Vec::new(),
            snapshot: None,
            setup_script: None,
            protected: Vec::new(),
            ..had
        };
        LeaseRequest {
            // Without namespaces that is a folder of the machine, which has gone.
            cwd: step.lease.remote_cwd().filter(|_| self.view.isolation.has_namespaces()),
            budget_nano_usd: request.budget_nano_usd.or(self.view.budget.map(|it| it.nano_usd)),
            spec,
            ..request
        }
    }
}
