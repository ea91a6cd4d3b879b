//! `diff`: what a pull would change, or how two workspaces differ.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use host_harness::git::{ChangedFile, Patch};
use host_harness::words::{count, shown, step_diff_note};
use host_harness::{Environment, Sandbox, SavedWork};
use serde_json::json;

use super::{pull, pulled};
use crate::cli::global::{Global, Outcome};
use crate::cli::interrupts::Interrupts;
use crate::cli::lookup::Work;
use crate::cli::print::refusal;
use crate::cli::project::choice;
use crate::cli::transfers::finish;
use crate::cli::{completions, lookup, print};

#[derive(Args)]
pub struct Diff {
    /// A lease that was given a folder, or work that was saved from one [default: the project's]
    #[arg(add = completions::leases())]
    lease: Option<String>,
    /// A second lease to compare it with, and paths or globs from the workspace
    #[arg(value_name = "LEASE|PATH")]
    others: Vec<PathBuf>,
    /// Paths, even if a lease has the same name
    #[arg(last = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Print how much each file changed, in place of the patch
    #[arg(long)]
    stat: bool,
    /// Show what `pull --again` would change
    #[arg(long)]
    again: bool,
    /// Show what this step of its history changed
    #[arg(long, value_name = "ID", conflicts_with_all = ["again", "at"])]
    step: Option<u64>,
    /// Show what `pull --at ID` would change
    #[arg(long, value_name = "ID")]
    at: Option<u64>,
}

impl Diff {
    pub async fn run(mut self, global: &Global) -> Outcome {
        let (target, lease, path) = choice::lease_or_word(global, self.lease.take()).await?;
        let work = lookup::work(&target.environment, &lease, self.at.or(self.step)).await?;
        let second = self.take_second_lease(&target.environment).await?;
        let selection = &pull::selection(
            &[Vec::from_iter(path.map(PathBuf::from)), self.others, self.paths].concat(),
            self.again,
        )?;
        let interrupts = &mut Interrupts::catch()?;
        let patch = match (work, second) {
            (Work::Saved(saved), None) => {
                note_missing_bases(&saved);
                interrupts.unless(saved.diff_of(selection)).await.transpose()?
            }
            (Work::Saved(saved), Some(_)) => {
                let problem =
                    format!("{} is saved work, and only live leases are compared", saved.name());
                return Err(refusal(problem, saved.how_to_get()));
            }
            (Work::Past(history, step), None) if self.step.is_some() => {
                interrupts.unless(history.diff(step, selection)).await.transpose()?
            }
            (Work::Past(history, step), None) => {
                let patch =
                    async { Patch::of_selection(&history.workspace(step).await?, selection).await };
                interrupts.unless(patch).await.transpose()?
            }
            (Work::Past(..), Some(_)) => {
                let hint = "`host-harness lease fork LEASE --at ID` makes a lease of a step";
                return Err(refusal(
                    "a step of a history is not compared with another lease",
                    hint,
                ));
            }
            (Work::Live(sandbox), None) => {
                let workspace = &sandbox.workspace()?;
                finish(workspace, interrupts, Patch::of_selection(workspace, selection)).await?
            }
            (Work::Live(sandbox), Some(second)) => {
                let old = &sandbox.workspace()?;
                let new = &second.workspace()?;
                finish(old, interrupts, Patch::between(old, new, selection)).await?
            }
        };
        let Some(patch) = patch else { return Ok(interrupts.status().unwrap_or_default()) };
        let remark = || match self.step {
            Some(_) => {
                step_diff_note(patch.forecast()).into_iter().for_each(print::note);
                Ok(())
            }
            None => pulled::foretold(patch.forecast()),
        };
        if global.json {
            // A failure is then all that stdout has.
            remark()?;
        }
        let printing = async {
            match (global.json, self.stat) {
                (true, _) => return print_json(&patch).await,
                (false, true) => print_text(&patch.stat().await?)?,
                (false, false) => print_text(&patch.text().await?)?,
            }
            remark()
        };
        interrupts.unless(printing).await.transpose()?;
        Ok(interrupts.status().unwrap_or_default())
    }

    /// The first of the other arguments, if it names a lease.
    async fn take_second_lease(&mut self, environment: &Environment) -> Result<Option<Sandbox>> {
        let Some(typed) = self.others.first().and_then(|it| it.to_str()) else { return Ok(None) };
        let is_saved = !lookup::saved(environment, typed)?.is_empty();
        if !lookup::lives(environment, typed).await.unwrap_or(false) {
            let is_meant = is_saved && !Path::new(typed).exists();
            return if is_meant {
                lookup::refuse_saved(environment, typed).map(|()| None)
            } else {
                Ok(None)
            };
        }
        if Path::new(typed).exists() && self.paths.is_empty() {
            return Err(refusal(
                format!("{typed} is both a lease and a path"),
                format!("write `-- {typed}` for the path, or `{typed} -- .` for the lease"),
            ));
        }
        let sandbox = lookup::sandbox(environment, typed).await?;
        self.others.remove(0);
        Ok(Some(sandbox))
    }
}

fn note_missing_bases(saved: &SavedWork) {
    if saved.files_without_base() > 0 {
        let files = count(saved.files_without_base(), "file");
        let whole = format!("they are whole in {}", shown(&saved.path.join("new")));
        print::note(format!(
            "the patch shows {files} as new, for want of what was there before; {whole}"
        ));
    }
}

async fn print_json(patch: &Patch) -> Result<()> {
    let file = |ChangedFile { path, lines, .. }| {
        let (added, removed) = Option::unzip(lines);
        json!({ "path": path, "added": added, "removed": removed })
    };
    let files: Vec<_> = patch.files().await?.into_iter().map(file).collect();
    print::json(&json!({ "files": files }))
}

/// Exact, except on a terminal, where a sandbox's control characters could hide lines from review.
fn print_text(text: &[u8]) -> Result<()> {
    if !std::io::stdout().is_terminal() {
        return print::bytes(text);
    }
    let is_hidden = |c: char| c.is_control() && !matches!(c, '\n' | '\t');
    print::bytes(String::from_utf8_lossy(text).replace(is_hidden, "?").as_bytes())
}
