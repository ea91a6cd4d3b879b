//! The methods for config and for a lease's life.

use std::sync::Arc;

use bridge_wire::protocol::is_runner;
use host_sandbox::{
    Disposal, Ending, Environment, Error, ErrorKind, LeaseRequest, Observer, Problem, Purpose,
    Result, Sandbox, Severity,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::inspection::{Identity, IdentityParams};
use crate::params::{StoredLease, epoch_ms};
use crate::quirks::Run;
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
#[serde(rename_all = "camelCase")]
struct End {
    cancel_active_work: Option<bool>,
    resource_disposition: Option<String>,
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
        }
        // The operator is shown how far the agent's install has come.
        let noted = environment.clone().observed_by(Arc::new(self.outbox.storing_notes()));
        Ok((Sandbox::open(&noted, &request).await?, identity))
    }

    pub async fn resume(&self, request: &Request) -> Reply {
        let environment = self.environment(request).await?;
        let lease = request.params::<StoredLease>()?.required()?;
        match Sandbox::resume(&environment, &lease, &LeaseRequest::for_run("resume")).await {
            Ok(sandbox) => {
                let reply = ok(&request.naming_provider(shapes::grant(sandbox.grant())));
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

    pub async fn release(&self, request: &Request) -> Reply {
        let End { cancel_active_work, resource_disposition } = request.params()?;
        let disposal = match resource_disposition.as_deref() {
            Some("stop_and_retain") => Disposal::Retain,
            _ if cancel_active_work == Some(true) => Disposal::Cancel,
            _ => Disposal::Release,
        };
        self.end(request, disposal).await
    }

    pub async fn end(&self, request: &Request, disposal: Disposal) -> Reply {
        let environment = self.environment(request).await?;
        let Some(lease) = request.params::<StoredLease>()?.lease() else { return ok(&()) };
        let needs_receipt = request.params::<End>()?.cancel_active_work.unwrap_or(false);
        let run = self.run_on(environment, lease).await?;
        let ending = self.part(&run, disposal, needs_receipt).await;
        self.runs.forget(&run, matches!(ending, Ok(Ending::Stopped | Ending::Kept)));
        ok(&shapes::receipt(&run.lease.id, ending?))
    }

    /// For a run whose last command has come, and which the host may never release.
    pub async fn conclude(&self, run: &Run) {
        run.conclude(Arc::new(self.outbox.storing_notes())).await;
        if run.has_closed_issue() {
            _ = self.part(run, Disposal::Destroy, false).await;
        }
    }

    async fn part(&self, run: &Run, disposal: Disposal, needs_receipt: bool) -> Result<Ending> {
        let lease = &run.lease;
        let stored = Arc::new(self.outbox.storing_notes());
        // First, so that a hold whose release fails still ends by itself.
        self.held.give_up(&run.environment, lease).await?;
        // A run's cost is stored once, by whichever step comes to log it first.
        let environment = match run.conclude(stored.clone()).await || run.was_released() {
            true => run.environment.clone(),
            false => run.environment.clone().observed_by(stored),
        };
        let ending = match environment.finish(lease, disposal).await {
            Ok(Ending::Unconfirmed) if needs_receipt => {
                let message = format!(
                    "the bridge was asked to end lease {}, but this older bridge can't confirm that its work has stopped",
                    lease.id
                );
                Err(Error::new(ErrorKind::Unsupported, "unconfirmed", message)
                    .with_hint("deploy the current bridge to get receipts"))
            }
            ending => ending,
        };
        // The host shows this error to nobody.
        ending.inspect_err(|error| {
            let message = format!("a run on lease {} was not ended: {error}", lease.id);
            self.outbox.log(Severity::Warning, &message);
        })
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
