//! The tools that move the user's folder in, and the agent's work back.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use host_sandbox::words::{pull_notes, refusal, shown, some_of, step_diff_note, sync_notes};
use host_sandbox::{Pulled, Selection};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::tool::{Call, Effect, Tool};

/// Makes the sandbox's workspace a copy of the user's project folder as it is now. What git ignores
/// is neither sent nor deleted. A new sandbox has been given the folder already.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sync {
    /// Go on even if that undoes changes in the sandbox which were never pulled.
    #[serde(default)]
    overwrite: bool,
}

/// Gives what `pull` would change in the user's project folder, as a patch.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Diff {
    /// Only say how much each file changed.
    #[serde(default)]
    stat: bool,
    /// Give what this step from `history` changed instead.
    step: Option<u64>,
}

/// Merges the sandbox's changes into the user's project folder. Where both sides changed the same
/// lines, the user's file stays and the sandbox's is put beside it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Pull {
    /// Paths or globs, from the workspace; all of it if left out. What git ignores comes only if named.
    #[serde(default)]
    paths: Vec<String>,
}

fn listed(lists: &[(&str, &[PathBuf])]) -> String {
    let lists = lists.iter().filter(|(_, paths)| !paths.is_empty());
    let lines: Vec<_> = lists.map(|(what, paths)| format!("{what}: {}", some_of(paths))).collect();
    if lines.is_empty() { "no changes".into() } else { lines.join("\n") }
}

impl Tool for Sync {
    const NAME: &str = "sync";
    const EFFECT: Effect = Effect::Destructive;

    async fn call(self, call: &Call) -> Result<String> {
        let folder = call.sandboxes.folder()?;
        let sandbox = call.sandbox().await?;
        let unpulled = if self.overwrite {
            Vec::new()
        } else {
            sandbox.workspace()?.plan(folder).await?.unpulled
        };
        if !unpulled.is_empty() {
            let problem =
                format!("a sync would undo changes in the sandbox: {}", some_of(&unpulled));
            return Err(refusal(problem, "`pull` them first, or set `overwrite`"));
        }
        let plan = call.sandboxes.send_folder(&sandbox).await?;
        let changes = listed(&[
            ("added", &plan.added),
            ("updated", &plan.updated),
            ("deleted", &plan.deleted),
        ]);
        let copy = format!("the workspace is a copy of {}", shown(folder));
        Ok([vec![copy, changes], sync_notes(&plan)].concat().join("\n"))
    }
}

impl Tool for Diff {
    const NAME: &str = "diff";
    const EFFECT: Effect = Effect::ReadOnly;

    async fn call(self, call: &Call) -> Result<String> {
        let patch = match self.step {
            Some(step) => {
                call.sandbox().await?.history().await?.diff(step, &Selection::all()).await?
            }
            None => {
                call.sandboxes.folder()?;
                call.sandbox().await?.diff().await?
            }
        };
        let text = if self.stat { patch.stat().await? } else { patch.text().await? };
        let text = if text.is_empty() { "no changes".into() } else { call.jobs.shorten(&text)? };
        if self.step.is_some() {
            return Ok([vec![text], step_diff_note(patch.forecast()).into_iter().collect()]
                .concat()
                .join("\n"));
        }
        let Pulled { clashes, unreadable, .. } = patch.forecast();
        let clashes = Vec::from_iter(clashes.iter().map(|clash| clash.path.clone()));
        let problems =
            [("the user changed the same lines of", &clashes), ("can't be read", unreadable)];
        let problems = problems.iter().filter(|(_, paths)| !paths.is_empty());
        let problems = problems.map(|(what, paths)| format!("{what}: {}", some_of(paths)));
        Ok([vec![text], problems.collect(), pull_notes(patch.forecast())].concat().join("\n"))
    }
}

impl Tool for Pull {
    const NAME: &str = "pull";
    const EFFECT: Effect = Effect::Destructive;

    async fn call(mut self, call: &Call) -> Result<String> {
        // A person may name a `.git` to pull it. An agent that did could plant a hook.
        if self
            .paths
            .iter()
            .any(|path| Path::new(path).iter().any(|part| part.eq_ignore_ascii_case(".git")))
        {
            let hint = "pull the files, or bring the commits with `fetch`";
            return Err(refusal("nothing is pulled into a .git", hint));
        }
        if self.paths.is_empty() {
            self.paths.push(".".into());
        }
        let folder = call.sandboxes.folder()?;
        let pulled = call.sandbox().await?.pull(folder, &self.paths).await?;
        let clashes: Vec<_> = pulled.clashes.iter().map(|clash| clash.path.clone()).collect();
        let beside: Vec<_> =
            pulled.clashes.iter().filter_map(|clash| clash.beside.clone()).collect();
        let text = listed(&[
            ("added", &pulled.added),
            ("updated", &pulled.updated),
            ("merged with the user's edits", &pulled.merged),
            ("deleted", &pulled.deleted),
            ("the user's earlier versions are in", pulled.saved_in.as_slice()),
            ("changed on both sides, so the user's stays; tell the user", &clashes),
            ("the sandbox's versions of those are in", &beside),
            ("can't be read in the sandbox; check the modes", &pulled.unreadable),
            ("can't be read in the user's folder", &pulled.unreadable_here),
            ("matches nothing; check it with `list_files`", &pulled.unmatched),
        ]);
        let text = [vec![text], pull_notes(&pulled)].concat().join("\n");
        let shortfalls = [&clashes, &pulled.unreadable, &pulled.unreadable_here, &pulled.unmatched];
        let is_whole = shortfalls.iter().all(|paths| paths.is_empty());
        if is_whole { Ok(text) } else { Err(anyhow!(text)) }
    }
}
