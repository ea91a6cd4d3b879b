//! `diff`: what changed in a workspace since the last sync.

use std::io::IsTerminal;

use anyhow::Result;
use clap::Args;
use host_harness::SavedWork;
use host_harness::git::{ChangedFile, Patch};
use host_harness::words::{count, shown};
use serde_json::json;

use crate::cli::global::{Global, Outcome};
use crate::cli::interrupts::Interrupts;
use crate::cli::lookup::Work;
use crate::cli::target::Target;
use crate::cli::{completions, lookup, print, sync};

#[derive(Args)]
pub struct Diff {
    /// A lease that was given a folder with --sync, or work that was saved from one
    #[arg(add = completions::leases())]
    lease: String,
    /// Print how much each file changed, in place of the patch
    #[arg(long)]
    stat: bool,
}

impl Diff {
    pub async fn run(self, global: &Global) -> Outcome {
        let target = Target::open(global).await?;
        let work = lookup::work(&target.environment, &self.lease).await?;
        let interrupts = &mut Interrupts::catch()?;
        let patch = match work {
            Work::Saved(saved) => {
                note_missing_bases(&saved);
                interrupts.unless(saved.diff()).await.transpose()?
            }
            Work::Live(sandbox) => {
                let workspace = &sandbox.workspace()?;
                sync::finish(workspace, interrupts, Patch::of(workspace)).await?
            }
        };
        let Some(patch) = patch else { return Ok(interrupts.status().unwrap_or_default()) };
        match (global.json, self.stat) {
            (true, _) => print_json(&patch).await?,
            (false, true) => print_text(&patch.stat().await?)?,
            (false, false) => print_text(&patch.text().await?)?,
        }
        Ok(0)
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
