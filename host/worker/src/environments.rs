//! The methods for config, and those by which a run gets its lease.

use std::sync::Arc;

use bridge_wire::protocol::is_runner;
use host_sandbox::{
    Disposal, Environment, Error, ErrorKind, Lease, LeaseRequest, Observer, Problem, Purpose,
    Result, Sandbox, Severity,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::inspection::{Identity, IdentityParams};
use crate::params::{StoredLease, epoch_ms};
use crate::retries::Retried;
use crate::rpc::{Failure, Reply, Request, ok};
use crate::shapes;
use crate::state::Worker;

#[derive(Deserialize)]
struct Validate {
    config: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Acquire {
    run_id: String,
    creation_operation_id: Option<String>,
    agent_id: Option<String>,
    adapter_type: Option<String>,
    execution_workspace_id: Option<String>,
    requested_cwd: Option<String>,
    requested_expires_at: Option<String>,
}

#[derive(Deserialize)]
struct Realize {
    lease: StoredLease,
    workspace: Option<Workspace>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Workspace {
    remote_path: Option<String>,
    local_path: Option<String>,
}

impl Worker {
    pub async fn validate(&self, request: &Request) -> Reply {
        let Validate { config } = request.params()?;
        if request.is_for_this_machine() {
            return ok(&self.validate_for_this_machine(config).await?);
        }
        ok(&shapes::validation(&self.provider.validate_config(&config.to_string()).await?))
    }

    pub async fn probe(&self, request: &Request) -> Reply {
        let environment = self.environment(request).await?;
        let mut report = environment.probe().await?;
        if report.ok {
            let trusted = self.trust.check(&environment).await;
            report.summary += &runner_outlook(report.runner_obstacle.take(), trusted);
        }
        ok(&request.naming_provider(shapes::probe(&report)))
    }

    pub async fn acquire(&self, request: &Request) -> Reply {
        let environment = self.environment(request).await?;
        let params = request.params::<Acquire>()?;
        let not_a_time = || {
            Failure::invalid_params(
                "requestedExpiresAt must be a time such as 2030-01-31T12:00:00Z",
            )
        };
        let expires_at = params
            .requested_expires_at
            .map(|text| epoch_ms(&text).ok_or_else(not_a_time))
            .transpose()?;
        let lease_request = LeaseRequest {
            purpose: params.adapter_type.map_or(Purpose::Run, Purpose::Adapter),
            attempt_id: params.creation_operation_id,
            agent_id: params.agent_id,
            workspace_id: params.execution_workspace_id,
            cwd: params.requested_cwd,
            expires_at,
            ..LeaseRequest::for_run(params.run_id)
        };
        let opened = self.open(&environment, lease_request, request.params()?).await;
        let (sandbox, identity) = opened.map_err(|error| Retried::Acquire.failure(error))?;
        let mut grant = request.naming_provider(shapes::grant(sandbox.grant()));
        if let Some(identity) = identity {
            identity.add_to(&mut grant["metadata"], environment.scope.company_id.as_deref());
        }
        self.held.keep(&environment, sandbox).await?;
        ok(&grant)
    }

    async fn open(
        &self,
        environment: &Environment,
        mut request: LeaseRequest,
        params: IdentityParams,
    ) -> Result<(Sandbox, Option<Identity>)> {
        let identity = Identity::resolve(environment, params).await?;
        request.spec.snapshot = identity.as_ref().map(|it| it.snapshot.id.clone());
        let Purpose::Adapter(adapter) = &request.purpose else {
            return Ok((Sandbox::open(environment, &request).await?, identity));
        };
        if is_runner(adapter) {
            self.trust.check(environment).await?;
            // Each issue has a daemon of its own, and a sandbox has room for one.
            let narrowed = request.workspace_id.iter().chain(&environment.scope.issue_id);
            request.workspace_id = Some(Vec::from_iter(narrowed.cloned()).join("/"));
        }
        // The operator is shown how far the agent's install has come.
        let noted = environment.clone().observed_by(Arc::new(self.outbox.storing_notes()));
        Ok((Sandbox::open(&noted, &request).await?, identity))
    }

    pub async fn resume(&self, request: &Request) -> Reply {
        let environment = self.environment(request).await?;
        let lease = request.params::<StoredLease>()?.required()?;
        match self.resume_without_late_work(&environment, &lease).await {
            Ok(sandbox) => {
                let reply = ok(&request.naming_provider(shapes::grant(sandbox.grant())));
                let run = self.run_on(environment.clone(), sandbox.lease().clone()).await?;
                run.follow(&self.run_on(environment.clone(), lease.clone()).await?);
                self.held.give_up(&environment, &lease).await?;
                self.held.keep(&environment, sandbox).await?;
                reply
            }
            // The host then acquires a sandbox, which is as the config now asks.
            Err(error) if error.kind == ErrorKind::LeaseLost || error.code == "spec_mismatch" => {
                let message = format!("lease {} could not be resumed: {error}", lease.id);
                self.outbox.log(Severity::Warning, &message);
                ok(&json!({ "providerLeaseId": null, "metadata": { "expired": true } }))
            }
            Err(error) => Err(Retried::Resume.failure(error)),
        }
    }

    /// Work that was written since the last copy back is first set aside, by a hold of its own.
    async fn resume_without_late_work(
        &self,
        environment: &Environment,
        lease: &Lease,
    ) -> Result<Sandbox> {
        let request = LeaseRequest::for_run("resume");
        let sandbox = Sandbox::resume(environment, lease, &request).await?;
        let run = self.run_on(environment.clone(), sandbox.lease().clone()).await?;
        if !run.claim_late_work().await? {
            return Ok(sandbox);
        }
        environment.finish(&run.lease, Disposal::Release).await?;
        self.runs.forget(&run, false);
        self.run_on(environment.clone(), lease.clone()).await?.unsettle();
        Sandbox::resume(environment, lease, &request).await
    }

    pub async fn realize(&self, request: &Request) -> Reply {
        let environment = self.environment(request).await?;
        let Realize { lease, workspace } = request.params()?;
        let lease = lease.required()?;
        let Workspace { remote_path, local_path } = workspace.unwrap_or_default();
        let (run, _hold) = self.take_up(environment, lease).await?;
        let fallback =
            [remote_path, local_path].into_iter().flatten().find(|path| !path.trim().is_empty());
        let cwd = run.environment.realize_workspace(&run.lease, fallback.as_deref()).await?;
        run.provide_daemon().await?;
        ok(&request.naming_provider(json!({ "cwd": cwd, "metadata": { "remoteCwd": cwd } })))
    }
}

/// The probe's last sentence. It names both obstacles, since mending the second takes a restart.
fn runner_outlook(of_sandbox: Option<Problem>, trusted: Result<()>) -> String {
    let of_sandbox = of_sandbox.map(|problem| Error::of(ErrorKind::Unsupported, problem));
    let mut obstacles = Vec::from_iter(of_sandbox.into_iter().chain(trusted.err()));
    obstacles.dedup();
    match Vec::from_iter(obstacles.iter().map(Error::to_string)).join(". Also, ") {
        all if all.is_empty() => " Agents on the host's Runner will work.".into(),
        all => format!(" Agents on the host's Runner will not work yet: {all}."),
    }
}
