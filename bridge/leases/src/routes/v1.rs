//! The routes of the 0.1 bridge.

use bridge_wire::body::{self, MAX_EXEC_BODY_BYTES};
use bridge_wire::error::ErrorBody;
use bridge_wire::ids::{Generation, LeaseId};
use bridge_wire::lease::{Acquire, Keeping, Owner, Saving};
use bridge_wire::{MAX_BODY_BYTES, duration};
use serde::Deserialize;
use serde_json::json;

use super::acquire;
use super::route::{Head, Route, lease_id};
use crate::request::{Action, Request, SettingsV1, Target};
use crate::response::{Dialect, Response};

const LEASE_FIELD: &str = "providerLeaseId";

pub fn route(head: &Head, path: &str, body: Option<&[u8]>) -> Result<Route, ErrorBody> {
    let parts: Vec<_> = path.trim_end_matches('/').split('/').collect();
    let request = |action| Request { dialect: Dialect::V1, target: Target::default(), action };
    let (id, action) = match (&*head.method, &parts[..], body) {
        ("GET", ["health"], _) => {
            return Ok(Route::Respond(Response::ok(&json!({
                "ok": true,
                "provider": "cloudflare",
                "bridgeVersion": env!("CARGO_PKG_VERSION"),
                "capabilities": { "reuseLease": true, "namedSessions": true, "previewUrls": false },
            }))));
        }
        ("DELETE", ["leases", id], _) => (lease_id(id)?, Action::ReleaseV1 { keep: false }),
        ("POST", ["exec"], None) => {
            return Ok(Route::ReadField { field: LEASE_FIELD, limit: MAX_EXEC_BODY_BYTES });
        }
        ("POST", ["exec"], Some(body)) => {
            let id = body::parse::<Addressed>(body)?.id()?;
            let request = request(Action::Relay);
            let path = "/exec".into();
            return Ok(Route::Relay { id, request, path, limit: MAX_EXEC_BODY_BYTES });
        }
        ("POST", ["probe"] | ["leases", "acquire" | "resume" | "release"], None) => {
            return Ok(Route::ReadBody { limit: MAX_BODY_BYTES });
        }
        ("POST", ["probe"], Some(body)) => {
            let mut settings = body::parse::<Fields>(body)?.settings(head)?;
            // Should the bridge be cut off, the sandbox soon ends by itself.
            settings.acquire.keeping =
                Keeping { sleep_after_ms: 60_000, saving: Saving::Never, ..Keeping::default() };
            (id_for_run("probe", head, &settings), Action::ProbeV1(settings))
        }
        ("POST", ["leases", "acquire"], Some(body)) => {
            let fields: Fields = body::parse(body)?;
            let environment = required(&fields.environment_id, "environmentId")?;
            let run = required(&fields.run_id, "runId")?;
            let settings = fields.settings(head)?;
            let id = match settings.acquire.keeping.reusable {
                true => LeaseId::reusable(environment, None, None, settings.normalize_id),
                false => id_for_run(run, head, &settings),
            };
            (id, Action::AcquireV1(settings))
        }
        ("POST", ["leases", "resume"], Some(body)) => {
            let id = body::parse::<Addressed>(body)?.id()?;
            (id, Action::ResumeV1(body::parse::<Fields>(body)?.settings(head)?))
        }
        ("POST", ["leases", "release"], Some(body)) => {
            let addressed: Addressed = body::parse(body)?;
            if given(&addressed.provider_lease_id).is_none() {
                return Ok(Route::Respond(Response::ok(&json!({ "ok": true }))));
            }
            let keep = body::parse::<Fields>(body)?.reuse_lease.unwrap_or(false);
            (addressed.id()?, Action::ReleaseV1 { keep })
        }
        _ => return Err(head.no_route()),
    };
    Ok(Route::Lease { id, request: request(action) })
}

fn id_for_run(run: &str, head: &Head, settings: &SettingsV1) -> LeaseId {
    let [a, b, c, d, ..] = head.random;
    LeaseId::for_run(run, [a, b, c, d], settings.normalize_id)
}

/// Null or blank text counts as absent, as it does for the 0.1 bridge.
fn given(field: &Option<String>) -> Option<&str> {
    field.as_deref().map(str::trim).filter(|text| !text.is_empty())
}

fn required<'a>(field: &'a Option<String>, name: &str) -> Result<&'a str, ErrorBody> {
    given(field).ok_or_else(|| ErrorBody::invalid(format!("{name} is required")))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Addressed {
    provider_lease_id: Option<String>,
}

impl Addressed {
    fn id(&self) -> Result<LeaseId, ErrorBody> {
        lease_id(required(&self.provider_lease_id, LEASE_FIELD)?)
    }
}

/// Every other field of the 0.1 lease routes.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Fields {
    environment_id: Option<String>,
    run_id: Option<String>,
    issue_id: Option<String>,
    reuse_lease: Option<bool>,
    requested_cwd: Option<String>,
    keep_alive: Option<bool>,
    sleep_after: Option<String>,
    normalize_id: Option<bool>,
    session_strategy: Option<String>,
    session_id: Option<String>,
}

impl Fields {
    fn settings(&self, head: &Head) -> Result<Box<SettingsV1>, ErrorBody> {
        let session_strategy = given(&self.session_strategy).unwrap_or("named");
        if !matches!(session_strategy, "named" | "default") {
            let problem =
                format!("sessionStrategy must be named or default, not {session_strategy:?}");
            return Err(ErrorBody::invalid(problem));
        }
        let keep_alive = self.keep_alive.unwrap_or(false);
        let sleep_after = given(&self.sleep_after).unwrap_or("1h");
        // A bare number is seconds.
        let ms = duration::parse_ms(sleep_after)
            .or_else(|| duration::parse_ms(&format!("{sleep_after}s")));
        // With `keepAlive` it has no effect, so a saved environment may hold anything there.
        let sleep_after_ms = ms.filter(|ms| *ms > 0).or(keep_alive.then_some(3_600_000));
        let problem = || format!("sleepAfter must be {}, not {sleep_after:?}", duration::RULE);
        let sleep_after_ms = sleep_after_ms.ok_or_else(|| ErrorBody::invalid(problem()))?;
        let named = |field| given(field).map(String::from);
        let acquire = Acquire {
            generation: Generation::from_random(head.random),
            owner: Owner {
                client: Some("0.1".into()),
                environment_id: named(&self.environment_id),
                run_id: named(&self.run_id),
                issue_id: named(&self.issue_id),
                ..Owner::default()
            },
            cwd: given(&self.requested_cwd).unwrap_or("/workspace/evermore").into(),
            name: None,
            previews: Vec::new(),
            keeping: Keeping {
                reusable: self.reuse_lease.unwrap_or(false),
                keep_alive,
                sleep_after_ms,
                saving: Saving::Never,
                ..Keeping::default()
            },
            spec: Default::default(),
        };
        Ok(Box::new(SettingsV1 {
            acquire: acquire::checked(acquire)?,
            sleep_after: sleep_after.into(),
            normalize_id: self.normalize_id.unwrap_or(true),
            session_strategy: session_strategy.into(),
            session_id: given(&self.session_id).unwrap_or("evermore").into(),
        }))
    }
}
