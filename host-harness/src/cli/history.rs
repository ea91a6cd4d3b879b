//! `history` and `undo`: the steps of a lease's workspace, and going back to one.

use std::path::PathBuf;

use clap::Args;
use host_harness::words::{count, kept_in_words, step_files, step_in_words, step_status};
use host_harness::{History, Sandbox, Step, WentBack, word};
use host_worker::shapes::timestamp;
use serde_json::{Value, json};

use super::global::{Global, Outcome};
use super::interrupts::Interrupts;
use super::project::choice;
use super::{completions, lookup, print, progress};

/// How many of a step's files, and how much of its command, the table has room for.
const NAMED: usize = 3;
const COMMAND_CHARACTERS: usize = 60;

#[derive(Args)]
pub struct List {
    /// A lease, even one that has ended [default: the project's]
    #[arg(add = completions::leases())]
    lease: Option<String>,
}

#[derive(Args)]
pub struct Undo {
    /// A lease [default: the project's]
    #[arg(add = completions::leases())]
    lease: Option<String>,
    /// Go back to how it was after this step [default: the one before the last]
    #[arg(long, value_name = "ID")]
    to: Option<u64>,
}

impl List {
    pub async fn run(self, global: &Global) -> Outcome {
        let (target, lease) = choice::lease(global, self.lease).await?;
        let history = lookup::history(&target.environment, &lease).await?;
        let History { steps, trouble, .. } = &history;
        if global.json {
            let steps = steps.iter().map(as_json).collect::<Value>();
            return print::json(&json!({ "steps": steps, "notCovered": trouble })).map(|()| 0);
        }
        if steps.is_empty() {
            print::note(history.has_none().message);
        } else {
            print::table(
                ["STEP", "TIME", "STATUS", "COMMAND", "FILES", "HOSTS"],
                steps.iter().map(row),
            )?;
        }
        if let Some(cause) = trouble {
            print::warning(print::harmless(&format!("the workspace is not covered: {cause}")));
        }
        history.view().history.kept.iter().map(kept_in_words).for_each(print::note);
        Ok(0)
    }
}

fn row(step: &Step) -> [String; 6] {
    let command = step_in_words(step);
    let cut = if command.chars().count() > COMMAND_CHARACTERS { "…" } else { "" };
    [
        step.id.to_string(),
        timestamp(step.at),
        step_status(step),
        format!("{command:.COMMAND_CHARACTERS$}{cut}"),
        step_files(step, NAMED),
        if step.hosts.is_empty() { "-".into() } else { step.hosts.join(", ") },
    ]
}

fn as_json(step: &Step) -> Value {
    let mut shown = json!({
        "id": step.id,
        "at": timestamp(step.at),
        "cause": word(step.cause),
        "command": step.command,
        "filesChanged": step.files,
        "files": step.paths,
        "hosts": step.hosts,
        "bytes": step.bytes,
    });
    print::add_status(&mut shown, step.status.as_ref());
    shown
}

impl Undo {
    pub async fn run(self, global: &Global) -> Outcome {
        let (target, lease) = choice::lease(global, self.lease).await?;
        let view = lookup::view(&target.environment, &lease).await?;
        let sandbox = Sandbox::of(&target.environment, view.lease.clone());
        let id = sandbox.id();
        if view.end_reason.is_some() && view.history.steps > 0 {
            let step = self.to.or(view.history.kept.map(|kept| kept.step)).unwrap_or_default();
            return Err(print::refusal(
                format!("lease {id} has ended, so it has no workspace to put back"),
                format!(
                    "`host-harness lease fork {id} --at {step}` starts a new lease from its history"
                ),
            ));
        }
        // What has begun to change the workspace is finished, whatever signal comes.
        let _finishes_first = Interrupts::catch()?;
        let went = progress::during("putting the workspace back", sandbox.undo(self.to)).await?;
        report(id, &went, global.json)?;
        if let Some(step) = went.from.as_ref().filter(|_| self.to.is_none()) {
            let command = step_in_words(step);
            print::note(print::harmless(&format!(
                "that undid step {}: {command:.COMMAND_CHARACTERS$}",
                step.id
            )));
        }
        went.notes().into_iter().for_each(print::note);
        if view.running_commands().next().is_some() {
            print::note("commands are still running there, and may change it again");
        }
        Ok(0)
    }
}

fn report(
    id: &str,
    WentBack { from, to, files, .. }: &WentBack,
    as_json: bool,
) -> anyhow::Result<()> {
    if as_json {
        let texts =
            |paths: &[PathBuf]| paths.iter().map(|it| it.to_string_lossy()).collect::<Value>();
        return print::json(&json!({
            "from": from.as_ref().map(|step| step.id),
            "to": to.as_ref().map(|step| step.id),
            "restored": texts(&files.written),
            "deleted": texts(&files.deleted),
            "leftAlone": texts(&files.left_alone),
            "displaced": texts(&files.displaced),
            "notRestored": texts(&files.not_restored),
        }));
    }
    let place =
        to.as_ref().map_or("before its first step".into(), |it| format!("after step {}", it.id));
    let restored = count(files.written.len(), "file");
    print::line(format!(
        "{id} is as it was {place}: restored {restored}, and deleted {}",
        files.deleted.len()
    ))?;
    from.iter().try_for_each(|step| {
        print::line(format!("to take this back: host-harness undo {id} --to {}", step.id))
    })
}
