//! The dialect of the 0.1 bridge.

mod api;
mod sleep;

use async_trait::async_trait;
use bridge_wire::command::Start;
use bridge_wire::error::ErrorCode;
use bridge_wire::ids::LeaseId;
use serde::Deserialize;
use serde_json::json;

pub use self::api::V1;
use super::interface::Dialect;
use super::older;
use super::wrapper::{Carrier, Sandbox};
use crate::call::Call;
use crate::error::Result;
use crate::link::{self, Attempt, Retry, RetryLimit};
use crate::platform::{Console, Method, Severity};
use crate::types::grant::{Grant, Order};
use crate::types::lease::Lease;
use crate::wit::{Bridge, Ending, Status, Tenure};

/// What Cloudflare's 63 characters leave of `pc-RUN-12345678`.
const RUN_ID_CHARS: usize = 51;

impl V1 {
    /// Has the bridge start a sandbox, and gives the id that it chose.
    async fn start_sandbox(&self, call: &Call<'_>, order: &Order) -> Result<LeaseId> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Acquired {
            provider_lease_id: LeaseId,
        }
        // The bridge names a reusable sandbox after the environment alone, so that all of its
        // agents would share one. It is given the name that tells them apart.
        let environment = match order.id.as_str().strip_prefix("pc-env-") {
            Some(name) if order.keeping.reusable => name,
            _ => &call.environment_id,
        };
        let plain = |c: char| if c.is_ascii_alphanumeric() || c == '_' { c } else { '-' };
        let run: String = order.run_id.chars().take(RUN_ID_CHARS).map(plain).collect();
        let names = json!({
            "environmentId": if environment.is_empty() { "none" } else { environment },
            "runId": if run.is_empty() { "none" } else { &run },
            "issueId": call.issue_id,
            "reuseLease": order.keeping.reusable,
        });
        let body = api::settings(call, order.cwd.as_str(), names);
        let mut retry = Retry::new(RetryLimit::FIRST_CONTACT);
        loop {
            let attempt =
                async { older::read(self.post(call, "/leases/acquire", &body).await?).await };
            match attempt.await {
                Ok(Acquired { provider_lease_id }) => return Ok(provider_lease_id),
                // Each repeat could start one more sandbox, whose name nobody would learn.
                Err(failure) if failure.leaves_doubt() && !order.keeping.reusable => {
                    let message = format!("a sandbox named pc-{run}-… may have been left running");
                    call.log(Severity::Warning, &message);
                    return Err(failure.into_error(call));
                }
                Err(failure) => {
                    retry.pause(call, failure).await.map_err(|failure| failure.into_error(call))?;
                }
            }
        }
    }
}

#[async_trait(?Send)]
impl Dialect for V1 {
    async fn describe(&self, call: &Call<'_>, limit: RetryLimit) -> Attempt<Bridge> {
        Ok(older::describe("0.1", Some(self.health(call, limit).await?.bridge_version)))
    }

    async fn ask_as_stranger(&self, call: &Call<'_>) -> Attempt<()> {
        let path = format!("{}/health", self.prefix);
        let request = link::anonymous_request(call, Method::Get, &path);
        older::send(call, request, api::error).await.map(drop)
    }

    async fn acquire(&self, call: &Call<'_>, order: &Order) -> Result<Grant> {
        older::check("0.1", order)?;
        let id = self.start_sandbox(call, order).await?;
        let grant = older::take_up(call, self, id, order).await?;
        self.restore_sleep(call, &grant.lease).await;
        Ok(grant)
    }

    async fn find(&self, call: &Call<'_>, id: &LeaseId) -> Result<Lease> {
        let lease = older::find(call, self, id).await?;
        self.restore_sleep(call, &lease).await;
        Ok(lease)
    }

    async fn resume(&self, call: &Call<'_>, lease: &Lease, _: Tenure) -> Result<Grant> {
        let cwd = lease.remote_cwd.as_deref().unwrap_or(call.config.requested_cwd.as_str());
        let body = api::settings(call, cwd, json!({ "providerLeaseId": lease.id }));
        let attempt = async || self.post(call, "/leases/resume", &body).await;
        // The bridge goes by a file in the workspace, which a run may well have deleted.
        let sandbox = match link::persist(call, RetryLimit::OLDER_BRIDGE, attempt).await {
            Ok(_) => Sandbox::of(call, self, lease),
            Err(failure) if failure.is(ErrorCode::LeaseLost) => {
                Sandbox::of(call, self, lease).doubted()
            }
            Err(failure) => return Err(failure.into_error(call)),
        };
        let prepared = sandbox.prepare(Some(cwd)).await;
        let bridge = self.restoring_sleep(call, lease, prepared).await?.bridge;
        let remote_cwd = Some(cwd.into());
        Ok(older::grant(Lease { resumed: true, remote_cwd, bridge, ..lease.clone() }))
    }

    async fn keep(&self, call: &Call<'_>, lease: &Lease, stop_commands: bool) -> Result<Ending> {
        if stop_commands {
            return self.destroy(call, lease).await;
        }
        let keep_alive = call.config.keep_alive.0;
        let body =
            json!({ "providerLeaseId": lease.id, "reuseLease": true, "keepAlive": keep_alive });
        let attempt = async || self.post(call, "/leases/release", &body).await;
        link::persist(call, RetryLimit::OLDER_BRIDGE, attempt)
            .await
            .map_err(|failure| failure.into_error(call))?;
        // The last call may have been cut off before it could.
        self.restore_sleep(call, lease).await;
        Ok(Ending::Kept)
    }

    async fn destroy(&self, call: &Call<'_>, lease: &Lease) -> Result<Ending> {
        self.discard(call, &lease.id).await.map(|()| Ending::Unconfirmed)
    }

    async fn make_directory(&self, call: &Call<'_>, lease: &Lease, path: &str) -> Result<String> {
        let made = Sandbox::of(call, self, lease).prepare(Some(path)).await;
        self.restoring_sleep(call, lease, made.map(|_| path.into())).await
    }

    async fn execute(
        &self,
        call: &Call<'_>,
        lease: &Lease,
        start: Start,
        console: &dyn Console,
    ) -> Result<Status> {
        let status = Sandbox::of(call, self, lease).execute(start, console).await;
        self.restoring_sleep(call, lease, status).await
    }
}
