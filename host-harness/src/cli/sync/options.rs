//! The flags of `run` and `shell` that move files, and what they do around the command.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use host_harness::{Config, Pulled, Sandbox, Selection, Workspace};

use super::{folder, pulled, report};
use crate::cli::global::{Global, Outcome};
use crate::cli::help::OWN_FAILURE;
use crate::cli::interrupts::Interrupts;
use crate::cli::lookup;
use crate::cli::print;
use crate::cli::target::Target;
use crate::cli::transfers::{finish, watched};

#[derive(Args)]
#[group(skip)]
pub struct Options {
    /// First make the workspace a copy of this folder. What git ignores is neither sent nor deleted
    #[arg(long, value_name = "DIR")]
    pub sync: Option<PathBuf>,
    /// Afterwards merge what the sandbox changed under this path or glob into the synced folder, or
    /// into the current one if there is none. What git ignores comes only if it is named
    #[arg(long, value_name = "PATH")]
    pull: Vec<PathBuf>,
    /// Only list what --sync would add, update and delete, and run nothing
    #[arg(long, requires = "sync")]
    pub dry_run: bool,
    /// Sync even though the lease was given another folder
    #[arg(long, requires = "sync", requires = "lease")]
    switch_folder: bool,
}

/// What moves before and after one command.
pub struct Files {
    folder: PathBuf,
    sends: bool,
    switches: bool,
    selection: Option<Selection>,
}

impl Options {
    pub fn pulls(&self) -> bool {
        !self.pull.is_empty()
    }

    /// Refuses what can't work, before any sandbox is started.
    pub fn check(&self) -> Result<Files> {
        let folder = self.sync.as_deref().unwrap_or(Path::new(folder::HERE));
        folder::check(folder)?;
        let sends = self.sync.is_some();
        Ok(Files { sends, switches: self.switch_folder, ..Files::pulling(folder, &self.pull)? })
    }
}

impl Files {
    /// Nothing is sent, and these paths, if there are any, come back into `folder`.
    pub fn pulling(folder: &Path, paths: &[PathBuf]) -> Result<Self> {
        let selection = (!paths.is_empty()).then(|| Workspace::select(paths)).transpose()?;
        Ok(Self { folder: folder.into(), sends: false, switches: false, selection })
    }

    /// For a sandbox that may have been given a folder before.
    pub async fn adopt_folder_of(&mut self, sandbox: &Sandbox) -> Result<()> {
        if self.sends && !self.switches {
            self.folder = folder::to_sync(sandbox, &self.folder).await?;
        } else if !self.sends && self.pulls() {
            self.folder = folder::of(sandbox).await?;
        }
        Ok(())
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Does what `--dry-run` asks. Without a lease, that needs no sandbox.
    pub async fn preview(
        mut self,
        global: &Global,
        config: Config,
        lease: Option<&str>,
    ) -> Outcome {
        let plan = match lease {
            None => Workspace::plan_for_empty(&self.folder)?,
            Some(id) => {
                let environment = &Target::lasting(global, config).await?.environment;
                let sandbox = &lookup::sandbox(environment, id).await?;
                self.adopt_folder_of(sandbox).await?;
                watched(&sandbox.workspace()?, "comparing files").plan(&self.folder).await?
            }
        };
        report::plan(&plan, global.json).map(|()| 0)
    }

    pub fn pulls(&self) -> bool {
        self.selection.is_some()
    }

    /// Does what `--sync` asks, unless a signal comes first. A brief sandbox is sent its files once.
    pub async fn send(
        &self,
        sandbox: &Sandbox,
        is_brief: bool,
        interrupts: &mut Interrupts,
    ) -> Result<()> {
        if self.sends && interrupts.status().is_none() {
            let plan = {
                let workspace = watched(&sandbox.workspace()?, "sending files");
                let workspace = &if is_brief { workspace.without_contents() } else { workspace };
                finish(workspace, interrupts, workspace.sync(&self.folder, report::unpulled))
                    .await?
            };
            plan.iter().for_each(report::notes);
        }
        Ok(())
    }

    /// Does what `--pull` asks after a command that ended with `status`, and gives ours.
    /// `fell_short` is called if the pull began, and left behind some of what was asked for.
    pub async fn bring_back(
        &self,
        sandbox: &Sandbox,
        interrupts: &mut Interrupts,
        status: u8,
        fell_short: impl FnOnce(),
    ) -> Outcome {
        let Some(selection) = self.selection.as_ref().filter(|_| interrupts.status().is_none())
        else {
            return Ok(status);
        };
        let done = {
            let workspace = &watched(&sandbox.workspace()?, "fetching files");
            finish(workspace, interrupts, workspace.pull(&self.folder, selection)).await
        };
        // After a command that succeeded, a path that matches nothing may be mistyped.
        let is_whole = |it: &Pulled| {
            it.unreadable.is_empty()
                && it.unreadable_here.is_empty()
                && (it.unmatched.is_empty() || status != 0)
        };
        if !matches!(&done, Ok(Some(pulled)) if is_whole(pulled)) {
            fell_short();
        }
        match done.and_then(|done| done.as_ref().map_or(Ok(true), pulled::after_command)) {
            Ok(false) if status == 0 => Ok(OWN_FAILURE),
            Err(error) if status == 0 => Err(error),
            // A command that failed may well have left no results, and its status says more.
            Err(error) => {
                print::warning(format!("{error:#}"));
                Ok(status)
            }
            Ok(_) => Ok(status),
        }
    }
}
