//! The tool that brings the agent's commits to the user's repository.

use anyhow::{Context, Result};
use host_sandbox::git::{Fetched, FetchedBranch, Repository};
use host_sandbox::words::{count, refusal, shown};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::tool::{Call, Effect, Tool};

/// How many of a branch's commits are named.
const LISTED: usize = 10;

/// Brings the commits made in the sandbox to the user's repository, under `refs/sandbox/`, for the
/// user to review and merge. It changes none of their files or branches.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Fetch {}

impl Tool for Fetch {
    const NAME: &str = "fetch";
    const EFFECT: Effect = Effect::Additive;

    async fn call(self, call: &Call) -> Result<String> {
        let folder = call.sandboxes.folder()?;
        let repository = Repository::around(folder).await;
        let repository = repository.context("the user's folder has no repository to fetch into")?;
        // A repository around the folder is outside the server's bounds.
        if repository.top() != folder.as_path() {
            let problem = format!("{} is not the top of a repository", shown(folder));
            return Err(refusal(problem, "`pull` the files instead"));
        }
        let fetched = call.sandbox().await?.fetch(repository).await?;
        let mut lines = Vec::from_iter(fetched.iter().flat_map(news));
        if lines.is_empty() {
            lines.push("no new commits".into());
        }
        let uncommitted = fetched.iter().fold(0, |sum, it| it.uncommitted.saturating_add(sum));
        if uncommitted > 0 {
            let changes = count(uncommitted as usize, "uncommitted change");
            lines.push(format!("the sandbox also has {changes}, which only `pull` brings"));
        }
        call.jobs.shorten(lines.join("\n").as_bytes())
    }
}

fn news(Fetched { repository, branches, .. }: &Fetched) -> Vec<String> {
    let is_top = repository.as_os_str().is_empty();
    let place = if is_top { String::new() } else { format!(" in {}", shown(repository)) };
    let mut lines = Vec::new();
    for FetchedBranch { name, tip, commits, replaced, .. } in branches {
        lines.push(format!("{name}{place} has {}", count(commits.len(), "new commit")));
        lines.extend(commits.iter().take(LISTED).map(|commit| format!("  {commit}")));
        if commits.len() > LISTED {
            lines.push(format!("  and {} more", commits.len() - LISTED));
        }
        if let Some(old) = replaced {
            lines.push(format!("it no longer has {old}, which stays under REPLACED/"));
        }
        if !commits.is_empty() {
            // By its id, since a branch's name is not safe in a shell.
            lines.push(format!(
                "tell the user, who can take that with `git merge {tip:.12}`{place}"
            ));
        }
    }
    lines
}
