//! `pull`: a sandbox's changes are merged into its folder, or the last such merge is taken back.

use std::path::{Path, PathBuf};

use clap::Args;
use host_harness::{Selection, Workspace};

use super::{folder, pulled};
use crate::cli::global::{Global, Outcome};
use crate::cli::interrupts::Interrupts;
use crate::cli::lookup::Work;
use crate::cli::project::choice;
use crate::cli::transfers::{finish, watched};
use crate::cli::{completions, lookup, progress};

#[derive(Args)]
pub struct Pull {
    /// A lease, or work that was saved from one [default: the project's]
    #[arg(add = completions::leases())]
    lease: Option<String>,
    /// Paths or globs, from the workspace [default: all that is not ignored]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Only list what would be added, updated, merged and deleted
    #[arg(long)]
    dry_run: bool,
    /// Also take the changes that were pulled before, and have been changed here since
    #[arg(long)]
    again: bool,
    /// Write into this folder, in place of the one that was synced
    #[arg(long, value_name = "DIR")]
    into: Option<PathBuf>,
    /// The folder that was synced is now here. The lease remembers that
    #[arg(long, value_name = "DIR", conflicts_with_all = ["into", "dry_run", "undo"])]
    moved_to: Option<PathBuf>,
    /// Take the last pull back. Without a lease, that is the last into the current folder
    #[arg(long, conflicts_with_all = ["paths", "dry_run", "again"])]
    undo: bool,
    /// Take the workspace as it was after this step of its history
    #[arg(long, value_name = "ID", conflicts_with = "undo")]
    at: Option<u64>,
}

/// All that is not ignored, if there are no `paths`.
pub fn selection(paths: &[PathBuf], is_again: bool) -> host_harness::Result<Selection> {
    let selection = if paths.is_empty() { Selection::all() } else { Workspace::select(paths)? };
    Ok(selection.again(is_again))
}

impl Pull {
    pub async fn run(self, global: &Global) -> Outcome {
        selection(&self.paths, self.again)?;
        let named = self.into.or(self.moved_to.clone());
        named.as_deref().map(folder::check).transpose()?;
        if self.undo && self.lease.is_none() {
            let _finishes_first = Interrupts::catch()?;
            let folder = named.as_deref().unwrap_or(Path::new(folder::HERE));
            let undone = Workspace::undo_any_pull(&global.state_folder()?, folder)?;
            return pulled::undone(&undone, global.json);
        }
        let (target, lease, path) = match self.undo {
            true => {
                choice::lease(global, self.lease).await.map(|(target, id)| (target, id, None))?
            }
            false => choice::lease_or_word(global, self.lease).await?,
        };
        let paths = Vec::from_iter(path.map(PathBuf::from).into_iter().chain(self.paths));
        let selection = &selection(&paths, self.again)?;
        let work = lookup::work(&target.environment, &lease, self.at).await?;
        // What has begun to change the folder is finished, whatever signal comes.
        let interrupts = &mut Interrupts::catch()?;
        let (id, workspace) = &match work {
            Work::Live(sandbox) => (sandbox.id().to_owned(), sandbox.workspace()?),
            Work::Past(history, step) => {
                let reading = progress::during("reading the history", history.workspace(step));
                let Some(workspace) = interrupts.unless(reading).await.transpose()? else {
                    return Ok(interrupts.status().unwrap_or_default());
                };
                (history.view().lease.id.clone(), workspace)
            }
            Work::Saved(saved) => {
                self.moved_to.iter().try_for_each(|folder| saved.follow_folder(folder))?;
                let synced = || folder::synced_or_here(&saved.name(), saved.folder()?);
                let folder = &named.map_or_else(synced, Ok)?;
                let done = match (self.undo, self.dry_run) {
                    (true, _) => return pulled::undone(&saved.undo_pull(folder)?, global.json),
                    (_, true) => saved.plan_pull(folder, selection)?,
                    _ => saved.pull(folder, selection)?,
                };
                return pulled::listed(&done, self.dry_run, global.json);
            }
        };
        if let Some(folder) = &self.moved_to {
            workspace.follow_folder(folder).await?;
        }
        let folder = &match named {
            Some(folder) => folder,
            None => folder::synced_or_here(id, workspace.folder().await?)?,
        };
        if self.undo {
            return pulled::undone(&workspace.undo_pull(folder).await?, global.json);
        }
        let done = {
            let workspace = &watched(workspace, "fetching files");
            match self.dry_run {
                true => finish(workspace, interrupts, workspace.plan_pull(folder, selection)).await,
                false => finish(workspace, interrupts, workspace.pull(folder, selection)).await,
            }
        };
        let Some(done) = done? else { return Ok(interrupts.status().unwrap_or_default()) };
        pulled::listed(&done, self.dry_run, global.json)
    }
}
