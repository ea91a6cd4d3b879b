//! The 0.1 bridge's `/exec`: one request for a whole command, with text for output.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::response::Response;
use bridge_wire::body::{self, MAX_EXEC_BODY_BYTES};
use bridge_wire::command::Start;
use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::frame::{Frame, Stream};
use bridge_wire::ids::CommandId;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::alive::Owner;
use super::runner::Runner;
use super::streams::{StarterStream, streamed};
use super::text::Text;
use crate::command::{Command, Stderr};
use crate::random::random;

/// The most text of each stream that a result holds.
const RESULT_BYTES: usize = 16 << 20;
const DEFAULT_TIMEOUT_MS: u64 = 300_000;
const COMMENT_EVERY: Duration = Duration::from_secs(15);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Exec {
    command: String,
    args: Option<Vec<String>>,
    cwd: Option<String>,
    env: Option<BTreeMap<String, String>>,
    stdin: Option<String>,
    timeout_ms: Option<u64>,
    stream_output: Option<bool>,
    session_id: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Outcome {
    exit_code: Option<i32>,
    signal: Option<String>,
    timed_out: bool,
    stdout: String,
    stderr: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    metadata: Option<serde_json::Value>,
}

pub async fn run(runner: Arc<Runner>, owner: Owner, body: Body) -> Result<Response, ErrorBody> {
    let exec: Exec = body::parse(&bridge_http::read_body(body, MAX_EXEC_BODY_BYTES).await?)?;
    let start = Start {
        argv: [exec.command].into_iter().chain(exec.args.into_iter().flatten()).collect(),
        cwd: exec.cwd.filter(|cwd| !cwd.is_empty()),
        env: exec.env.unwrap_or_default(),
        stdin: exec.stdin.unwrap_or_default().into(),
        timeout_ms: exec.timeout_ms.filter(|ms| *ms > 0).unwrap_or(DEFAULT_TIMEOUT_MS),
        label: exec.session_id,
        ..Start::default()
    };
    let command = runner.start(CommandId::from_random(random()), owner, start, Stderr::Apart)?;
    // In a task of its own, so that a client's leaving doesn't leave the command blocked.
    if exec.stream_output != Some(true) {
        let outcome = tokio::spawn(follow(runner, command, None)).await;
        let failed = |_| ErrorBody::new(ErrorCode::InternalError, "the command's result was lost");
        return Ok(bridge_http::json(&outcome.map_err(failed)?));
    }
    let (events, received) = mpsc::channel(2);
    tokio::spawn(async move {
        let outcome = follow(runner, command, Some(&events)).await;
        let _ = events.send(event("complete", &outcome)).await;
    });
    let parts = futures_util::stream::unfold(received, |mut received| async {
        let comment = Some(Bytes::from_static(b": keepalive\n\n"));
        Some((timeout(COMMENT_EVERY, received.recv()).await.unwrap_or(comment)?, received))
    });
    Ok(streamed("text/event-stream", parts))
}

fn event(name: &str, data: &impl Serialize) -> Bytes {
    let data = serde_json::to_string(data).expect("an event is plain data");
    format!("event: {name}\ndata: {data}\n\n").into()
}

/// Reads the command's output to its end, and sends it as `events` too.
async fn follow(
    runner: Arc<Runner>,
    command: Arc<Command>,
    events: Option<&mpsc::Sender<Bytes>>,
) -> Outcome {
    let mut stdout = Text::new(RESULT_BYTES);
    let mut stderr = Text::new(RESULT_BYTES);
    let send = async |name, data: String| {
        if let Some(events) = events.filter(|_| !data.is_empty()) {
            let _ = events.send(event(name, &json!({ "data": data }))).await;
        }
    };
    let _stream = StarterStream::open(&command);
    let mut reader = command.streams().output.reader(0).expect("every log has an offset 0");
    let mut offset = 0;
    let exit = loop {
        match command.until(|streams| reader.next(&streams.output)).await {
            Frame::Output(stream, bytes) => {
                offset += bytes.len() as u64;
                command.update(|streams| streams.output.acknowledge(offset));
                match stream {
                    Stream::Stdout => send("stdout", stdout.push(&bytes, false)).await,
                    Stream::Stderr => send("stderr", stderr.push(&bytes, false)).await,
                }
            }
            Frame::Exit(exit) => break exit,
            Frame::Position(_) | Frame::Checkpoint | Frame::StdoutEnd | Frame::Heartbeat => {}
        }
    };
    runner.table().review(&command.id, true);
    send("stdout", stdout.push(&[], true)).await;
    send("stderr", stderr.push(&[], true)).await;
    Outcome {
        exit_code: exit.exit_code.filter(|_| !exit.timed_out),
        signal: exit.signal,
        timed_out: exit.timed_out,
        metadata: (stdout.truncated || stderr.truncated).then(|| json!({ "truncated": true })),
        stdout: stdout.into_result(),
        stderr: stderr.into_result(),
    }
}
