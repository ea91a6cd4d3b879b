//! `environmentExecute`, with its output sent live as `execute.log`.

use std::collections::BTreeMap;

use host_harness::{Command, Console, Error, ErrorKind, Event, Status, Stream};
use serde::{Deserialize, Serialize};

use super::params::{StoredLease, timeout_ms};
use super::rpc::{Reply, Request, ok};
use super::state::Worker;
use crate::json::Captured;

/// The variable with which the host marks its own traffic, under each of its names.
const CHANNEL_VARIABLES: [&str; 2] =
    ["EVERMORE_SANDBOX_EXEC_CHANNEL", "PAPERCLIP_SANDBOX_EXEC_CHANNEL"];
/// The host drops a chunk of more than a million characters.
const CHUNK_BYTES: usize = 256 << 10;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Execute {
    lease: StoredLease,
    command: String,
    args: Option<Vec<String>>,
    cwd: Option<String>,
    env: Option<BTreeMap<String, String>>,
    stdin: Option<String>,
    timeout_ms: Option<f64>,
}

#[derive(Serialize)]
struct Chunk<'a> {
    stream: &'static str,
    chunk: &'a str,
}

impl Worker {
    pub async fn execute(&self, request: &Request) -> Reply {
        let (environment, params) = (self.environment(request)?, request.params::<Execute>()?);
        let mut env = params.env.unwrap_or_default();
        let marks = CHANNEL_VARIABLES.map(|name| env.remove(name));
        let command = Command {
            cwd: params.cwd,
            env: env.into_iter().collect(),
            timeout_ms: timeout_ms(params.timeout_ms),
            control_traffic: marks.iter().flatten().any(|channel| channel == "bridge"),
            ..Command::new([params.command].into_iter().chain(params.args.unwrap_or_default()))
        };
        let live = (!command.control_traffic).then_some(request);
        let (console, mut peer) = Console::with_input(params.stdin.unwrap_or_default());
        let run = async {
            let lease = params.lease.lease().ok_or_else(|| {
                Error::new(
                    ErrorKind::LeaseLost,
                    "lease_lost",
                    "lease lost: it has no providerLeaseId",
                )
            })?;
            let _hold = self.held.take_up(&environment, &lease).await?;
            environment.execute(&lease, &command, console).await
        };
        let mut captured = Captured::default();
        let collect = async {
            while let Some(event) = peer.events.recv().await {
                if let Event::Output(stream, bytes) = event {
                    self.show(live, stream, captured.stream(stream).push(&bytes)).await;
                }
            }
        };
        let status = match tokio::join!(run, collect).0 {
            Err(error) if error.kind == ErrorKind::LeaseLost || error.code == "over_budget" => {
                self.show(
                    live,
                    Stream::Stderr,
                    captured.stream(Stream::Stderr).push(format!("{error}\n").as_bytes()),
                )
                .await;
                Status::Exited(1)
            }
            status => status?,
        };
        for stream in [Stream::Stdout, Stream::Stderr] {
            self.show(live, stream, captured.stream(stream).finish()).await;
        }
        ok(&captured.execution(&status))
    }

    async fn show(&self, request: Option<&Request>, stream: Stream, mut text: &str) {
        let stream = if stream == Stream::Stdout { "stdout" } else { "stderr" };
        while let Some(request) = request.filter(|_| !text.is_empty()) {
            let chunk;
            (chunk, text) = text.split_at(text.floor_char_boundary(CHUNK_BYTES));
            self.outbox.notify("execute.log", Chunk { stream, chunk }, &request.invocation).await;
        }
    }
}
