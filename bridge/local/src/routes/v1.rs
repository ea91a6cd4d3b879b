//! The routes of the 0.1 bridge, on the same leases. Its client names no generation and repeats
//! nothing, so these routes wait where the others say to come back.

use std::sync::Arc;
use std::time::Duration;

use bridge_runner::web::{self, Answer, MAX_EXEC_BODY_BYTES, Request};
use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::ids::LeaseId;
use bridge_wire::lease::Acquire;
use http::{Method, StatusCode};
use serde::Deserialize;
use serde_json::json;

use super::settings::{Settings, given, required};
use crate::leases::{Conditions, Leases};
use crate::sandbox::within;

const PATIENCE: Duration = Duration::from_secs(120);

pub async fn route(leases: &Arc<Leases>, path: &str, request: Request) -> Answer {
    let (method, uri) = (request.method().clone(), request.uri().clone());
    let parts: Vec<_> = path.trim_end_matches('/').split('/').collect();
    match (method.as_str(), &parts[..]) {
        ("GET", ["health"]) => Ok(web::json(&json!({
            "ok": true,
            "provider": "cloudflare",
            "bridgeVersion": leases.info().version,
            "capabilities": { "reuseLease": true, "namedSessions": true, "previewUrls": false },
        }))),
        ("POST", ["probe"]) => probe(leases, web::read_json(request).await?).await,
        ("POST", ["leases", "acquire"]) => acquire(leases, web::read_json(request).await?).await,
        ("POST", ["leases", "resume"]) => resume(leases, web::read_json(request).await?).await,
        ("POST", ["leases", "release"]) => {
            release(leases, web::read_json(request).await?).await.map(ok)
        }
        ("DELETE", ["leases", id]) => {
            destroy(leases, &id.parse().map_err(web::invalid)?).await.map(ok)
        }
        ("POST", ["exec"]) => exec(leases, request).await,
        _ => Err(web::no_route(&method, &uri)),
    }
}

pub fn refusal(error: ErrorBody) -> Answer {
    let error = web::for_0_1(error);
    if error.error != ErrorCode::LeaseLost {
        return Err(error);
    }
    let mut response =
        web::json(&json!({ "error": "sandbox_state_lost", "message": error.message }));
    *response.status_mut() = StatusCode::CONFLICT;
    Ok(response)
}

fn ok((): ()) -> web::Response {
    web::json(&json!({ "ok": true }))
}

fn lease_id(field: &Option<String>) -> Answer<LeaseId> {
    required(field, "providerLeaseId")?.parse().map_err(web::invalid)
}

async fn probe(leases: &Arc<Leases>, settings: Settings) -> Answer {
    #[derive(Deserialize)]
    struct Printed {
        stdout: String,
    }
    let id = LeaseId::for_run("probe", web::random(), settings.normalize_id());
    // Should this request be cut off, the sandbox soon ends by itself.
    let wish =
        Acquire { reusable: false, keep_alive: false, sleep_after_ms: 60_000, ..settings.wish()? };
    let lease = within(PATIENCE, leases.acquire(&id, &wish)).await?;
    let pwd = json!({ "command": "pwd", "cwd": lease.remote_cwd, "timeoutMs": 30_000 }).to_string();
    let run = leases.ask(&id, &lease.generation, async |runner| {
        within(PATIENCE, runner.call::<Printed>(Method::POST, "/exec", pwd)).await
    });
    let printed = run.await;
    destroy(leases, &id).await?;
    let warning = leases.launcher.warning().map(|warning| format!(" Warning: {warning}."));
    Ok(web::json(&json!({
        "ok": true,
        "summary": format!("The bridge started a sandbox and ran a command in it.{}", warning.unwrap_or_default()),
        "metadata": {
            "provider": "cloudflare",
            "remoteCwd": lease.remote_cwd,
            "namedSessions": settings.session_strategy()? == "named",
            "stdout": printed?.stdout,
        },
    })))
}

async fn acquire(leases: &Arc<Leases>, settings: Settings) -> Answer {
    let environment = required(&settings.environment_id, "environmentId")?;
    let (run, wish) = (required(&settings.run_id, "runId")?, settings.wish()?);
    let id = match wish.reusable {
        true => LeaseId::reusable(environment, None, None, settings.normalize_id()),
        false => LeaseId::for_run(run, web::random(), settings.normalize_id()),
    };
    settings.reply(&within(PATIENCE, leases.acquire(&id, &wish)).await?, false)
}

async fn resume(leases: &Leases, settings: Settings) -> Answer {
    let (id, wish) = (lease_id(&settings.provider_lease_id)?, settings.wish()?);
    let generation = leases.resume(&id, &leases.generation(&id)?, false, None).await?.generation;
    let idling = (wish.keep_alive, wish.sleep_after_ms);
    let lease =
        leases.amend(&id, |register, now| register.set_idling(&id, &generation, idling, now))?;
    settings.reply(&lease, true)
}

async fn release(leases: &Leases, settings: Settings) -> Answer<()> {
    if given(&settings.provider_lease_id).is_none() {
        return Ok(());
    }
    let id = lease_id(&settings.provider_lease_id)?;
    if settings.reuse_lease != Some(true) {
        return destroy(leases, &id).await;
    }
    // One that has ended needs no releasing.
    if let Ok(generation) = leases.generation(&id) {
        let _ = leases.keep(&id, &generation, false, None).await;
    }
    Ok(())
}

async fn destroy(leases: &Leases, id: &LeaseId) -> Answer<()> {
    let Ok(generation) = leases.generation(id) else { return Ok(()) };
    leases.destroy(id, &generation, Conditions::default(), PATIENCE).await
}

async fn exec(leases: &Leases, request: Request) -> Answer {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Addressed {
        provider_lease_id: Option<String>,
    }
    let body = web::read_body(request.into_body(), MAX_EXEC_BODY_BYTES).await?;
    let id = lease_id(&web::parse_json::<Addressed>(&body)?.provider_lease_id)?;
    let generation = leases.generation(&id)?;
    leases
        .ask(&id, &generation, async |runner| {
            runner.forward(Method::POST, "/exec", web::whole(body)).await
        })
        .await
}
