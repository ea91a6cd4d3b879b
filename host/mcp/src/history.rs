//! The tools that show the steps of a workspace, and go back to one.

use anyhow::Result;
use host_sandbox::Step;
use host_sandbox::words::{some_of, step_files, step_in_words, step_status};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::tool::{Call, Effect, Tool};

/// How many steps are listed, and how many of each one's files.
const LISTED: usize = 40;
const NAMED: usize = 5;

/// Lists the latest steps of the workspace. One is recorded after each command or edit that changes it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct History {
    /// List those before this step.
    before: Option<u64>,
}

/// Puts the workspace, with its .git and ignored files, back to before the last step. It can itself be undone.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Undo {
    /// Go back to how it was after this step from `history`.
    to: Option<u64>,
}

impl Tool for History {
    const NAME: &str = "history";
    const EFFECT: Effect = Effect::ReadOnly;

    async fn call(self, call: &Call) -> Result<String> {
        let history = call.sandbox().await?.history().await?;
        let is_wanted = |step: &&Step| self.before.is_none_or(|before| step.id < before);
        let steps = Vec::from_iter(history.steps.iter().filter(is_wanted));
        let (earlier, latest) = steps.split_at(steps.len().saturating_sub(LISTED));
        let mut lines = Vec::new();
        lines.extend(
            (!earlier.is_empty())
                .then(|| format!("{} earlier steps are not listed", earlier.len())),
        );
        lines.extend(latest.iter().map(|step| line(step)));
        lines.extend(steps.is_empty().then(|| "no steps".into()));
        lines.extend(
            history.trouble.iter().map(|cause| format!("the workspace is not covered: {cause}")),
        );
        call.jobs.shorten(lines.join("\n").as_bytes())
    }
}

fn line(step: &Step) -> String {
    let hosts = step.hosts.join(", ");
    let reached = if hosts.is_empty() { hosts } else { format!("; reached {hosts}") };
    let files = step_files(step, NAMED);
    format!(
        "{}: {:.120} [{}]; changed {files}{reached}",
        step.id,
        step_in_words(step),
        step_status(step)
    )
}

impl Tool for Undo {
    const NAME: &str = "undo";
    const EFFECT: Effect = Effect::Destructive;

    async fn call(self, call: &Call) -> Result<String> {
        let sandbox = call.sandbox().await?;
        let _turn = sandbox.local_edits.lock().await;
        let went = sandbox.undo(self.to).await?;
        let mut lines = vec![match &went.to {
            Some(step) => format!("the workspace is as after step {}", step.id),
            None => "the workspace is as before its first step".into(),
        }];
        for (what, paths) in [("restored", &went.files.written), ("deleted", &went.files.deleted)] {
            lines.extend((!paths.is_empty()).then(|| format!("{what}: {}", some_of(paths))));
        }
        lines.extend(went.notes());
        lines.extend(went.from.map(|step| format!("an undo to {} takes this back", step.id)));
        Ok(lines.join("\n"))
    }
}
