//! The runner's routes, as `docs/internals/protocol.md` lists them.

use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::body::Body;
use axum::extract::{FromRequestParts, Path as UrlPath, Request};
use axum::http::{HeaderValue, Method, Uri, request::Parts};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get, post, put};
use bridge_http::{Answer, Json, Path, Query, Refusal, is_secret, json, no_route, read_body};
use bridge_wire::command::{Ack, ControlRequest, Directory, Start};
use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::history::{COLLECT_PATH, Collect, Flush, Log};
use bridge_wire::ids::CommandId;
use bridge_wire::runner::{BOOT_HEADER, HOLDER_HEADER, KEY_HEADER, PREVIEW_PATH, REFUSAL_HEADER};
use bridge_wire::runner::{Mark, Prepare, Seal, Setup, Stop, Unseal};
use bridge_wire::{MAX_BODY_BYTES, body};
use serde::Deserialize;

use super::alive::Owner;
use super::runner::Runner;
use super::streams::{self, Options};
use super::{collection, control, directory, exec, prepare, preview, script, seal};
use crate::command::{Stderr, Streams};
use crate::lock::lock;
use crate::log;
use crate::process::GRACE;

pub fn router(runner: Arc<Runner>) -> Router {
    let no_route = async |_: Admitted, method: Method, uri: Uri| no_route(method, uri).await;
    Router::new()
        .route("/commands/{id}", put(start).get(show))
        .route("/commands/{id}/output", get(output))
        .route("/commands/{id}/stdin", put(input))
        .route("/commands/{id}/ack", post(acknowledge))
        .route("/commands/{id}/control", post(control))
        .route("/directories", post(create_directory))
        .route("/status", get(status))
        .route("/stop", post(stop))
        .route("/exec", post(exec))
        .route("/prepare", post(prepare))
        .route("/mark", post(mark))
        .route("/seal", post(seal))
        .route("/unseal", post(unseal))
        .route("/setup", post(set_up))
        .route(COLLECT_PATH, post(collect))
        .route("/history/flush", post(flush))
        .route("/history/{number}/{log}", get(part_of_step))
        .route(PREVIEW_PATH, any(visit))
        .route(&format!("{PREVIEW_PATH}/"), any(visit))
        .route(&format!("{PREVIEW_PATH}/{{*path}}"), any(visit))
        .fallback(no_route)
        .method_not_allowed_fallback(no_route)
        .with_state(runner)
}

/// The runner, for a request that has its key and is meant for it. Every handler takes this
/// first, which costs a command less than a layer would.
struct Admitted(Arc<Runner>);

impl FromRequestParts<Arc<Runner>> for Admitted {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, runner: &Arc<Runner>) -> Answer<Self> {
        let header = |name| parts.headers.get(name).map(HeaderValue::as_bytes);
        let error = if !header(KEY_HEADER).is_some_and(|key| is_secret(key, &runner.key)) {
            ErrorBody::new(ErrorCode::Unauthorized, "the runner's key is wrong or missing")
        } else if header(BOOT_HEADER).is_some_and(|boot_id| boot_id != runner.boot_id.as_bytes()) {
            let message = "the sandbox has been replaced, and its files and commands are gone";
            ErrorBody::new(ErrorCode::LeaseLost, message)
        } else {
            return Ok(Self(runner.clone()));
        };
        if log::has_room() {
            tracing::warn!(cause = error.message, "refused a request");
        }
        Err(error.into())
    }
}

impl<S: Sync> FromRequestParts<S> for Owner {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Answer<Self> {
        let Some(value) = parts.headers.get(HOLDER_HEADER) else { return Ok(Self::Nobody) };
        let holder = value.to_str().ok().and_then(|text| text.parse().ok());
        let problem = || format!("the header {HOLDER_HEADER} must be a holder's number");
        Ok(Self::Holder(holder.ok_or_else(|| ErrorBody::invalid(problem()))?))
    }
}

async fn start(
    Admitted(runner): Admitted,
    Path(id): Path<CommandId>,
    Query(options): Query<Options>,
    owner: Owner,
    Json(start): Json<Start>,
) -> Answer {
    let awaits_client = start.stdin_open || start.detached;
    let command = runner.start(id, owner, start, Stderr::Apart)?;
    let reply = streams::output(runner, command.clone(), options.rewound())?;
    if !awaits_client {
        streams::gather(&command).await;
    }
    Ok(reply)
}

async fn show(Admitted(runner): Admitted, Path(id): Path<CommandId>) -> Answer {
    Ok(json(&runner.table().find(&id)?.status()))
}

async fn output(
    Admitted(runner): Admitted,
    Path(id): Path<CommandId>,
    Query(options): Query<Options>,
) -> Answer {
    let command = runner.table().find(&id)?;
    Ok(streams::output(runner, command, options)?)
}

async fn input(
    Admitted(runner): Admitted,
    Path(id): Path<CommandId>,
    Query(options): Query<Options>,
    body: Body,
) -> Answer {
    let command = runner.table().find(&id)?;
    Ok(json(&streams::input(&command, options, body).await?))
}

async fn acknowledge(
    Admitted(runner): Admitted,
    Path(id): Path<CommandId>,
    Query(options): Query<Options>,
    Json(Ack { offset }): Json<Ack>,
) -> Answer {
    let mut table = runner.table();
    let command = match table.find(&id) {
        // A client may still be reading a stream whose record has been evicted.
        Err(error) if error.error == ErrorCode::CommandExpired => return Ok(done()),
        found => found?,
    };
    let counts = command.streams().starter.allows(options.is_starter(), Instant::now());
    let acknowledge = |Streams { widening, output, .. }: &mut Streams| {
        widening.output_was_taken(output);
        output.acknowledge(offset)
    };
    if counts && !command.update(acknowledge) {
        return Err(streams::beyond_output(offset).into());
    }
    table.review(&id, false);
    Ok(done())
}

async fn control(
    Admitted(runner): Admitted,
    Path(id): Path<CommandId>,
    Query(options): Query<Options>,
    Json(request): Json<ControlRequest>,
) -> Answer {
    control::apply(&runner, &id, options.is_starter(), request)?;
    Ok(done())
}

async fn create_directory(Admitted(runner): Admitted, Json(asked): Json<Directory>) -> Answer {
    runner.check_unsealed()?;
    Ok(json(&directory::create(runner.root.as_deref(), asked)?))
}

#[derive(Deserialize)]
struct StatusOptions {
    #[serde(default)]
    ports: bool,
}

async fn status(Admitted(runner): Admitted, Query(options): Query<StatusOptions>) -> Response {
    json(&runner.status(options.ports))
}

async fn stop(Admitted(runner): Admitted, body: Body) -> Answer {
    let bytes = read_body(body, MAX_BODY_BYTES).await?;
    let stop = if bytes.is_empty() { Stop::default() } else { body::parse(&bytes)? };
    runner.stop(stop, GRACE).await?;
    Ok(done())
}

async fn exec(Admitted(runner): Admitted, owner: Owner, body: Body) -> Answer {
    Ok(exec::run(runner, owner, body).await.map_err(ErrorBody::for_0_1)?)
}

async fn prepare(Admitted(runner): Admitted, Json(asked): Json<Prepare>) -> Answer {
    Ok(json(&prepare::prepare(&runner, asked).await?))
}

async fn mark(Admitted(runner): Admitted, Json(asked): Json<Mark>) -> Answer {
    seal::mark(&runner, asked)?;
    Ok(done())
}

async fn seal(Admitted(runner): Admitted, Json(asked): Json<Seal>) -> Answer {
    seal::seal(&runner, asked).await?;
    Ok(done())
}

async fn unseal(Admitted(runner): Admitted, Json(Unseal { number }): Json<Unseal>) -> Response {
    lock(&runner.gate).lift(number);
    done()
}

async fn set_up(Admitted(runner): Admitted, Json(asked): Json<Setup>) -> Answer {
    Ok(json(&script::run(&runner, asked).await?))
}

async fn collect(Admitted(runner): Admitted, Json(asked): Json<Collect>) -> Answer {
    Ok(json(&collection::collect(&runner, asked).await?))
}

async fn flush(Admitted(runner): Admitted, Json(asked): Json<Flush>) -> Answer {
    Ok(json(&collection::flush(&runner, asked).await?))
}

async fn part_of_step(
    Admitted(runner): Admitted,
    UrlPath((number, log)): UrlPath<(u64, Log)>,
) -> Answer {
    Ok(collection::part(&runner, number, log)?)
}

/// The runner's own refusals are marked, since a server's reply may look just like one.
async fn visit(admitted: Answer<Admitted>, request: Request) -> Response {
    let answer = match admitted {
        Ok(Admitted(runner)) => preview::visit(&runner, request).await.map_err(Refusal),
        Err(refusal) => Err(refusal),
    };
    answer.unwrap_or_else(|refusal| ([(REFUSAL_HEADER, "1")], refusal).into_response())
}

fn done() -> Response {
    json(&serde_json::json!({}))
}
