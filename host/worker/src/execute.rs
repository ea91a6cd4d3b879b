//! `environmentExecute`, with its output sent live as `execute.log`.

use std::collections::BTreeMap;
use std::sync::Arc;

use bridge_wire::command::MAX_TIMEOUT_MS;
use host_sandbox::{Command, Console, Error, ErrorKind, Event, Peer, Result, Status, Stream};
use serde::{Deserialize, Serialize};

use crate::params::{StoredLease, timeout_ms};
use crate::quirks::{Afterwards, Handling};
use crate::rpc::{Reply, Request, ok};
use crate::shapes::Captured;
use crate::state::Worker;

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
    /// A later host's limit for the command itself, where `timeoutMs` is its patience with the call.
    command_timeout_ms: Option<f64>,
}

#[derive(Serialize)]
struct Chunk<'a> {
    stream: &'static str,
    chunk: &'a str,
}

impl Worker {
    pub async fn execute(self: &Arc<Self>, request: &Request) -> Reply {
        let environment = self.environment(request).await?;
        let params = request.params::<Execute>()?;
        let mut env = params.env.unwrap_or_default();
        let marks = CHANNEL_VARIABLES.map(|name| env.remove(name));
        let command = Command {
            cwd: params.cwd,
            env: env.into_iter().collect(),
            timeout_ms: match params.command_timeout_ms {
                // It means no deadline, and no command may have a later one than this.
                Some(0.0) => Some(MAX_TIMEOUT_MS),
                own => timeout_ms(own).or(timeout_ms(params.timeout_ms)),
            },
            control_traffic: marks.iter().flatten().any(|channel| channel == "bridge"),
            ..Command::new([params.command].into_iter().chain(params.args.unwrap_or_default()))
        };
        let live = (!command.control_traffic).then_some(request);
        let mut captured = Captured::default();
        let result = match params.lease.lease() {
            Some(lease) => {
                let (run, _hold) = self.take_up(environment, lease).await?;
                let stdin = params.stdin.unwrap_or_default();
                let mut amended = command.clone();
                let is_launch = match run.before(&command, &mut amended).await? {
                    Handling::Answer(stdout) => return answer(&stdout),
                    handling => matches!(handling, Handling::Launch),
                };
                let (console, peer) = Console::with_input(stdin);
                let execute = async {
                    match is_launch {
                        true => run.environment.launch(&run.lease, &amended, console).await,
                        false => run.environment.execute(&run.lease, &amended, console).await,
                    }
                };
                let result = tokio::join!(execute, self.collect(peer, live, &mut captured)).0;
                match run.after(&command, &result, captured.stream(Stream::Stdout).text()).await {
                    Afterwards::Report => {}
                    Afterwards::Answer(stdout) => return answer(&stdout),
                    Afterwards::Fail(error) => return Err(error.into()),
                    Afterwards::Conclude => self.conclude(&run).await,
                    Afterwards::LetGo => drop(tokio::spawn(self.clone().let_go(run))),
                }
                result
            }
            None => {
                let message = "lease lost: it has no providerLeaseId";
                Err(Error::new(ErrorKind::LeaseLost, "lease_lost", message))
            }
        };
        self.report(result, live, captured).await
    }

    async fn collect(&self, mut peer: Peer, live: Option<&Request>, captured: &mut Captured) {
        while let Some(event) = peer.events.recv().await {
            if let Event::Output(stream, bytes) = event {
                self.show(live, stream, captured.stream(stream).push(&bytes)).await;
            }
        }
    }

    async fn report(
        &self,
        result: Result<Status>,
        live: Option<&Request>,
        mut captured: Captured,
    ) -> Reply {
        let status = match result {
            Err(error) if error.kind == ErrorKind::LeaseLost || error.code == "over_budget" => {
                let stderr = captured.stream(Stream::Stderr);
                self.show(live, Stream::Stderr, stderr.push(format!("{error}\n").as_bytes())).await;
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

/// The result of a command that succeeded with this output.
fn answer(stdout: &str) -> Reply {
    let mut captured = Captured::default();
    captured.stream(Stream::Stdout).push(stdout.as_bytes());
    ok(&captured.execution(&Status::Exited(0)))
}
