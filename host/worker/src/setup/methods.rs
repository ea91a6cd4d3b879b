//! The five methods. A set-up is a lease and nothing more, so any worker can finish it.
//!
//! Nobody renews that lease: it sleeps when it is idle, and the bridge ends it at the set-up's
//! expiry. So a host that is down for a while loses no work, and one that is gone leaves nothing.

use std::time::Duration;

use host_sandbox::words::now_ms;
use host_sandbox::{Environment, Lease, LeaseRequest, LeaseState, Purpose, Spec, Tenure, random};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::params::{epoch_ms, timeout_ms};
use crate::rpc::{Failure, Reply, Request, ok};
use crate::state::Worker;

/// The host's own defaults.
const USUAL_LIFE_MS: u64 = 3_600_000;
const USUAL_CONNECTION_MINUTES: f64 = 15.0;
const MOST_CONNECTION_MINUTES: f64 = 24.0 * 60.0;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Start {
    session_id: String,
    source_template_ref: Option<String>,
    source_template_kind: Option<String>,
    expires_at: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Setup {
    provider_lease_id: Option<String>,
    include_connection_payload: Option<bool>,
    connection_expires_in_minutes: Option<f64>,
    timeout_ms: Option<f64>,
    reason: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Delete {
    template_ref: String,
}

impl Worker {
    pub async fn start_setup(&self, request: &Request) -> Reply {
        let Start { session_id, source_template_ref, source_template_kind, expires_at } =
            request.params()?;
        let setup = request.params()?;
        let expires_at = match expires_at {
            Some(text) => epoch_ms(&text).ok_or_else(|| {
                Failure::invalid_params("expiresAt must be a time such as 2030-01-31T12:00:00Z")
            })?,
            None => now_ms() + USUAL_LIFE_MS,
        };
        let environment = self.environment(request).await?;
        // Where there is no snapshot, the host names the config's own `image` as the source.
        let is_snapshot = source_template_kind.is_none_or(|kind| kind != "image");
        let lease_request = LeaseRequest {
            purpose: Purpose::Image,
            spec: Spec {
                snapshot: source_template_ref.filter(|name| is_snapshot && !name.is_empty()),
                ..Spec::default()
            },
            expires_at: Some(expires_at),
            tenure: Tenure::UntilIdle,
            ..LeaseRequest::for_run(format!("setup-{session_id}"))
        };
        let lease = environment.acquire(&lease_request).await?.lease;
        let waiting = self.waiting(&environment, &lease, Some(&setup)).await;
        if waiting.is_err() {
            // The host will never learn its id.
            _ = environment.destroy(&lease).await;
        }
        waiting
    }

    pub async fn get_setup(&self, request: &Request) -> Reply {
        let environment = self.environment(request).await?;
        let setup = request.params()?;
        let Some(lease) = live_lease(&environment, &setup).await? else {
            let id = setup.provider_lease_id;
            return ok(
                &json!({ "providerLeaseId": id, "status": "missing", "connectionSummary": null }),
            );
        };
        let invited = setup.include_connection_payload.unwrap_or(false).then_some(&setup);
        self.waiting(&environment, &lease, invited).await
    }

    pub async fn capture_template(&self, request: &Request) -> Reply {
        let mut environment = self.environment(request).await?;
        let setup = request.params::<Setup>()?;
        let id = setup.provider_lease_id.filter(|id| !id.is_empty());
        let id = id.ok_or_else(|| Failure::invalid_params("the set-up has no providerLeaseId"))?;
        let lease = environment.find(&id).await?;
        if let Some(ms) = timeout_ms(setup.timeout_ms) {
            environment = environment.limited_to(Duration::from_millis(ms));
        }
        let today = jiff::Timestamp::now().strftime("%Y%m%d");
        let name = format!("image-{today}-{}", random::hex::<6>()?);
        let snapshot = environment.create_snapshot(&lease, &name).await?;
        ok(&json!({ "templateRef": snapshot.name, "templateKind": "snapshot" }))
    }

    pub async fn cancel_setup(&self, request: &Request) -> Reply {
        let environment = self.environment(request).await?;
        let setup = request.params::<Setup>()?;
        self.doors.close(&environment, setup.provider_lease_id.as_deref().unwrap_or_default());
        let Some(lease) = live_lease(&environment, &setup).await? else {
            return ok(&json!({ "status": "missing" }));
        };
        environment.destroy(&lease).await?;
        let timed_out = setup.reason.is_some_and(|reason| reason == "timed_out");
        ok(&json!({ "status": if timed_out { "timed_out" } else { "cancelled" } }))
    }

    pub async fn delete_template(&self, request: &Request) -> Reply {
        let Delete { template_ref } = request.params()?;
        let deleted = self.environment(request).await?.delete_snapshot(&template_ref).await?;
        ok(&json!({ "deleted": deleted }))
    }

    /// A set-up that waits for its operator, with a way in if the host has asked for one.
    async fn waiting(
        &self,
        environment: &Environment,
        lease: &Lease,
        invited: Option<&Setup>,
    ) -> Reply {
        let mut payload = Value::Null;
        if let Some(setup) = invited {
            let minutes = setup.connection_expires_in_minutes.filter(|minutes| *minutes > 0.0);
            let minutes = minutes.unwrap_or(USUAL_CONNECTION_MINUTES).min(MOST_CONNECTION_MINUTES);
            let life = Duration::from_secs_f64(minutes * 60.0);
            let invitation = self.doors.invite(environment, lease, life).await?;
            let expires_at = crate::shapes::timestamp(invitation.expires_at);
            payload =
                json!({ "type": "ssh", "command": invitation.command, "expiresAt": expires_at });
        }
        ok(&json!({
            "providerLeaseId": lease.id,
            "status": "waiting_for_user",
            "connectionSummary": { "type": "ssh", "hostRedacted": true, "portRedacted": true },
            "connectionPayload": payload,
        }))
    }
}

async fn live_lease(environment: &Environment, setup: &Setup) -> Result<Option<Lease>, Failure> {
    let Some(id) = setup.provider_lease_id.as_deref().filter(|id| !id.is_empty()) else {
        return Ok(None);
    };
    let view = environment.show_if_known(id).await?;
    Ok(view.filter(|view| view.state != LeaseState::Ended).map(|view| view.lease))
}
