//! The methods by which a run leaves its lease, and the same for a run that the host never releases.

use std::sync::Arc;

use host_sandbox::{Disposal, Ending, Error, ErrorKind, Observer, Result, Severity};
use serde::Deserialize;

use crate::params::StoredLease;
use crate::quirks::Run;
use crate::rpc::{Reply, Request, ok};
use crate::shapes;
use crate::state::Worker;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct End {
    cancel_active_work: Option<bool>,
    resource_disposition: Option<String>,
}

impl Worker {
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
        ok(&shapes::receipt(&run.lease.id, self.end_run(&run, disposal, needs_receipt).await?))
    }

    /// For a run whose last command has come, and which the host may never release.
    pub async fn conclude(&self, run: &Run) {
        run.conclude(Arc::new(self.outbox.storing_notes())).await;
        if run.has_closed_issue() {
            _ = self.part(run, Disposal::Destroy, false).await;
        }
    }

    /// Releases a warm run in the host's place, so that its sandbox sleeps.
    pub async fn let_go(self: Arc<Self>, run: Run) {
        if run.is_due_to_sleep().await {
            _ = self.end_run(&run, Disposal::Release, false).await;
        }
    }

    async fn end_run(&self, run: &Run, disposal: Disposal, needs_receipt: bool) -> Result<Ending> {
        let ending = self.part(run, disposal, needs_receipt).await;
        self.runs.forget(run, matches!(ending, Ok(Ending::Stopped | Ending::Kept)));
        ending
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
        if run.concluded_at().is_some() && !run.was_released() {
            _ = run.claim_late_work().await;
        }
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
}
