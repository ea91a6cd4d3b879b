//! The routes of `docs/protocol.md`.

use std::sync::Arc;
use std::time::Duration;

use bridge_runner::web::{self, Answer, PATIENCE, Request};
use bridge_wire::MAX_BODY_BYTES;
use bridge_wire::command::HEARTBEAT_MS;
use bridge_wire::ids::{CommandId, Generation, LeaseId};
use bridge_wire::lease::{Acquire, Ended, Health, Keep, Resume};
use http_body_util::BodyExt;
use hyper::body::Body;

use crate::leases::{Conditions, Leases};
use crate::register::starting;
use crate::sandbox::within;

/// A body up to this size takes no time worth counting to send.
const SMALL_BODY_BYTES: u64 = 4096;

pub async fn route(leases: &Arc<Leases>, path: &str, request: Request) -> Answer {
    let (method, uri) = (request.method().clone(), request.uri().clone());
    let parts: Vec<_> = path.split('/').collect();
    let id = || parts[1].parse::<LeaseId>().map_err(web::invalid);
    let named = || Answer::Ok((id()?, parts[2].parse::<Generation>().map_err(web::invalid)?));
    let turn = || web::query(&uri, "turn");
    let lease = match (method.as_str(), &parts[..]) {
        ("GET", ["health"]) => {
            let live_leases = leases.live_count() as u32;
            return Ok(web::json(&Health { bridge: leases.info(), live_leases }));
        }
        ("GET", ["leases"]) => {
            let limit = web::query(&uri, "limit")?.unwrap_or(100).clamp(1, 1000);
            let (after, ended) = (web::query(&uri, "after")?, web::query(&uri, "ended")?);
            return Ok(web::json(&leases.page(after.as_ref(), limit, ended.unwrap_or(false))));
        }
        ("GET", ["leases", _]) => leases.show(&id()?).await,
        ("PUT", ["leases", _]) => {
            let (id, wish): (_, Acquire) = (id()?, web::read_json(request).await?);
            let acquired = tokio::time::timeout(PATIENCE, leases.acquire(&id, &wish));
            acquired.await.unwrap_or_else(|_| Err(starting(&id)))
        }
        ("POST", ["leases", _, _, "resume"]) => {
            let ((id, generation), Resume { held, .. }) =
                (named()?, web::read_json(request).await?);
            leases.resume(&id, &generation, held, turn()?).await
        }
        ("POST", ["leases", _, _, "renew"]) => {
            let (id, generation) = named()?;
            leases.amend(&id, |register, now| register.renew(&id, &generation, now))
        }
        ("POST", ["leases", _, _, "keep"]) => {
            let ((id, generation), Keep { stop_commands }) =
                (named()?, web::read_json(request).await?);
            leases.keep(&id, &generation, stop_commands, turn()?).await
        }
        ("DELETE", ["leases", _, _]) => {
            let (id, generation) = named()?;
            let conditions =
                Conditions { turn: turn()?, if_idle_ms: web::query(&uri, "ifIdleMs")? };
            leases.destroy(&id, &generation, conditions, PATIENCE).await?;
            return Ok(web::json(&Ended { id, generation, deferred: false }));
        }
        (_, ["leases", _, _, "directories"]) => {
            return forward(leases, named()?, &parts[3..], request).await;
        }
        (_, ["leases", _, _, "commands", command, ..]) => {
            command.parse::<CommandId>().map_err(web::invalid)?;
            return forward(leases, named()?, &parts[3..], request).await;
        }
        (_, ["leases", _, ..]) => id().and(Err(web::no_route(&method, &uri))),
        _ => Err(web::no_route(&method, &uri)),
    };
    Ok(web::json(&lease?))
}

async fn forward(
    leases: &Leases,
    (id, generation): (LeaseId, Generation),
    parts: &[&str],
    request: Request,
) -> Answer {
    let (head, body) = request.into_parts();
    let size = body.size_hint();
    web::check_size(size.lower(), MAX_BODY_BYTES)?;
    let query = head.uri.query().map(|query| format!("?{query}")).unwrap_or_default();
    let path = format!("/{}{query}", parts.join("/"));
    // A runner answers within a heartbeat of having the body. A slow upload is the client's to time.
    let limit = match size.exact() {
        Some(..=SMALL_BODY_BYTES) => Duration::from_millis(HEARTBEAT_MS + 2_000),
        _ => Duration::from_secs(3_600),
    };
    leases
        .ask(&id, &generation, async |runner| {
            within(limit, runner.forward(head.method, &path, body.boxed_unsync())).await
        })
        .await
}
