//! The tools that run commands.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use host_sandbox::Command;
use host_sandbox::words::refusal;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::timeout_at;

use crate::jobs::{Job, Kind};
use crate::tool::{Call, Effect, Tool};

const USUAL_TIMEOUT_MS: u64 = 600_000;

/// Runs a shell command in a Linux sandbox, and gives its output and exit code. The sandbox starts
/// on first use, and keeps its files from call to call. A command that takes over 50 seconds goes on,
/// and the result has its output so far and the id that `output` takes. Use `start` for a server.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Run {
    /// A command line, for bash where the sandbox has it.
    command: String,
    /// The working directory; the workspace if left out.
    cwd: Option<String>,
    /// Variables for this command.
    #[serde(default)]
    env: BTreeMap<String, String>,
    #[serde(default)]
    stdin: String,
    /// When the command is ended; 600 if left out.
    timeout_seconds: Option<u64>,
    /// How long this call waits for it; at most 50, and that if left out.
    wait_seconds: Option<u64>,
}

/// Starts a shell command in the background, and gives the id that `output` and `stop` take.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Start {
    /// A command line, with no `&` at its end.
    command: String,
    /// The working directory; the workspace if left out.
    cwd: Option<String>,
    /// Variables for this command.
    #[serde(default)]
    env: BTreeMap<String, String>,
}

/// Gives what a command has written since it was last read, and whether it still runs. With
/// `offset` it reads the part of a long result that was left out.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ReadOutput {
    id: String,
    /// The byte to begin at.
    offset: Option<usize>,
    /// First wait up to this long for the command to end, or for one from `start` to write more; at most 50.
    #[serde(default)]
    wait_seconds: u64,
}

/// Ends a background command and all that it started, and gives its last output.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Stop {
    id: String,
}

fn shell(
    line: &str,
    cwd: Option<String>,
    env: BTreeMap<String, String>,
    timeout_ms: u64,
) -> Command {
    let env = env.into_iter().collect();
    let timeout_ms = Some(timeout_ms);
    Command { cwd, env, timeout_ms, ..Command::best_shell(["-c", line]) }
}

/// Starts a command on the user's latest files. It is cancelled if the call is.
async fn begin(call: &Call, command: Command, stdin: String, kind: Kind) -> Result<Arc<Job>> {
    let sandbox = call.sandbox().await?;
    let _turn = call.files_up_to_date(&sandbox).await;
    let job = call.jobs.start(sandbox.clone(), command, stdin, kind)?;
    call.awaited.send_replace(Some(job.clone()));
    Ok(job)
}

impl Tool for Run {
    const NAME: &str = "run";
    const EFFECT: Effect = Effect::Destructive;

    async fn call(self, call: &Call) -> Result<String> {
        let most_ms = call.sandboxes.bounds.longest_command_ms;
        let asked_ms = self.timeout_seconds.map(|it| it.saturating_mul(1000));
        let timeout_ms = asked_ms.unwrap_or(USUAL_TIMEOUT_MS.min(most_ms));
        if !(1..=most_ms).contains(&timeout_ms) {
            let problem = format!("timeoutSeconds must be from 1 to {}", most_ms / 1000);
            return Err(refusal(problem, "ask for a time within that"));
        }
        let command = shell(&self.command, self.cwd, self.env, timeout_ms);
        let job = begin(call, command, self.stdin, Kind::Foreground).await?;
        let end = job.until(|progress| progress.ending.is_some());
        _ = timeout_at(call.deadline(self.wait_seconds.filter(|it| *it > 0)), end).await;
        let has_failed = job.has_failed();
        let text = job.news()?;
        if has_failed { Err(anyhow!(text)) } else { Ok(text) }
    }
}

impl Tool for Start {
    const NAME: &str = "start";
    const EFFECT: Effect = Effect::Destructive;

    async fn call(self, call: &Call) -> Result<String> {
        let command =
            shell(&self.command, self.cwd, self.env, call.sandboxes.bounds.longest_command_ms);
        let job = begin(call, command, String::new(), Kind::Background).await?;
        let started = job.until(|progress| progress.has_started || progress.ending.is_some());
        _ = timeout_at(call.deadline(None), started).await;
        Ok(format!("started with the id {}\n{}", job.id, job.news()?))
    }
}

impl Tool for ReadOutput {
    const NAME: &str = "output";
    const EFFECT: Effect = Effect::ReadOnly;
    const WORKS_IN_A_SANDBOX: bool = false;

    async fn call(self, call: &Call) -> Result<String> {
        let job = call.jobs.find(&self.id)?;
        let from = self.offset.unwrap_or(job.shown.load(std::sync::atomic::Ordering::Relaxed));
        let is_news_enough = job.kind == Kind::Background || self.offset.is_some();
        let news = job.until(|progress| {
            progress.ending.is_some() || is_news_enough && progress.output.total() > from
        });
        _ = timeout_at(call.deadline(Some(self.wait_seconds)), news).await;
        match self.offset {
            Some(offset) => Ok(job.progress.borrow().output.page(offset)),
            None => job.news(),
        }
    }
}

impl Tool for Stop {
    const NAME: &str = "stop";
    const EFFECT: Effect = Effect::Destructive;
    const WORKS_IN_A_SANDBOX: bool = false;

    async fn call(self, call: &Call) -> Result<String> {
        let job = call.jobs.find(&self.id)?;
        job.cancel();
        job.until(|progress| progress.ending.is_some()).await;
        job.news()
    }
}
