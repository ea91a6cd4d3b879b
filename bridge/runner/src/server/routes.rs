//! The runner's routes, as `docs/protocol.md` lists them.

use std::sync::Arc;

use bridge_wire::command::{Ack, Start};
use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::ids::CommandId;
use bridge_wire::runner::{BOOT_HEADER, KEY_HEADER};
use serde_json::json;

use super::{Runner, directory, exec, streams};
use crate::web::{self, Answer, Request, Response};

pub async fn answer(runner: Arc<Runner>, request: Request) -> Response {
    route(runner, request).await.unwrap_or_else(|error| web::refusal(&error))
}

async fn route(runner: Arc<Runner>, request: Request) -> Answer {
    let header = |name| request.headers().get(name).map(http::HeaderValue::as_bytes);
    if !header(KEY_HEADER).is_some_and(|key| web::is_secret(key, &runner.key)) {
        return Err(ErrorBody::new(
            ErrorCode::Unauthorized,
            "the runner's key is wrong or missing",
        ));
    }
    if header(BOOT_HEADER).is_some_and(|boot_id| boot_id != runner.boot_id.as_bytes()) {
        let message = "the sandbox has been replaced, and its files and commands are gone";
        return Err(ErrorBody::new(ErrorCode::LeaseLost, message));
    }
    let (method, uri) = (request.method().clone(), request.uri().clone());
    let path: Vec<_> = uri.path().split('/').skip(1).collect();
    let id = || path[1].parse::<CommandId>().map_err(web::invalid);
    let find = || runner.table().find(&id()?);
    match (method.as_str(), &path[..]) {
        ("PUT", ["commands", _]) => {
            let (id, heartbeat) = (id()?, streams::heartbeat(&uri)?);
            let start: Start = web::read_json(request).await?;
            let awaits_client = start.stdin_open || start.detached;
            let command = runner.start(id, start)?;
            if !awaits_client {
                streams::gather(&command).await;
            }
            streams::output(runner, command, 0, heartbeat)
        }
        ("GET", ["commands", _, "output"]) => {
            let (offset, command) = (web::query(&uri, "offset")?.unwrap_or(0), find()?);
            streams::output(runner, command, offset, streams::heartbeat(&uri)?)
        }
        ("GET", ["commands", _]) => Ok(web::json(&find()?.status())),
        ("PUT", ["commands", _, "stdin"]) => streams::input(&*find()?, request).await,
        ("POST", ["commands", _, "ack"]) => {
            acknowledge(&runner, &id()?, web::read_json(request).await?).map(done)
        }
        ("POST", ["commands", _, "control"]) => {
            runner.control(&id()?, web::read_json(request).await?).map(done)
        }
        ("POST", ["directories"]) => {
            let made = directory::create(runner.root.as_deref(), web::read_json(request).await?)?;
            Ok(web::json(&made))
        }
        ("GET", ["status"]) => Ok(web::json(&runner.status())),
        ("POST", ["stop"]) => runner.stop().await.map(done),
        ("POST", ["exec"]) => exec::run(runner, request).await.map_err(web::for_0_1),
        _ => Err(web::no_route(&method, &uri)),
    }
}

fn done((): ()) -> Response {
    web::json(&json!({}))
}

fn acknowledge(runner: &Runner, id: &CommandId, Ack { offset }: Ack) -> Answer<()> {
    let mut table = runner.table();
    let command = match table.find(id) {
        // A client may still be reading a stream whose record has been evicted.
        Err(error) if error.error == ErrorCode::CommandExpired => return Ok(()),
        found => found?,
    };
    if !command.update(|streams| streams.output.acknowledge(offset)) {
        return Err(streams::beyond_output(offset));
    }
    table.review(id, false);
    Ok(())
}
