//! The flags of `run` and `shell` that move files, and what they do around the command.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use host_harness::{Environment, Lease, Selection, Workspace};

use super::report;
use super::transfers::{finish, for_copies, watched, workspace};
use crate::cli::config_file::Config;
use crate::cli::global::{Global, Outcome};
use crate::cli::interrupts::Interrupts;
use crate::cli::lookup;
use crate::cli::print::{self, refusal};
use crate::cli::target::{Leases, Target};
use crate::cli::usage::OWN_FAILURE;

#[derive(Args)]
#[group(skip)]
pub struct Options {
    /// First make the workspace a copy of this folder. What git ignores is neither sent nor deleted
    #[arg(long, value_name = "DIR")]
    pub sync: Option<PathBuf>,
    /// Afterwards merge what the sandbox changed under this path or glob into the --sync folder, or
    /// into the current one. Where both sides changed a file, yours stays
    #[arg(long, value_name = "PATH")]
    pull: Vec<PathBuf>,
    /// Only list what --sync would add, update and delete, and run nothing
    #[arg(long, requires = "sync")]
    pub dry_run: bool,
}

/// What moves before and after one command.
pub struct Files<'a> {
    global: &'a Global,
    folder: PathBuf,
    sends: bool,
    selection: Option<Selection>,
}

impl Options {
    /// Refuses what can't work, before any sandbox is started.
    pub fn check<'a>(&self, global: &'a Global) -> Result<Files<'a>> {
        let folder = self.sync.as_deref().unwrap_or(Path::new("."));
        if !folder.is_dir() {
            return Err(refusal(
                format!("{} is not a folder", folder.display()),
                "--sync takes the folder to send; `host-harness cp` copies single files",
            ));
        }
        let selection =
            (!self.pull.is_empty()).then(|| Workspace::select(&self.pull)).transpose()?;
        Ok(Files { global, folder: folder.into(), sends: self.sync.is_some(), selection })
    }
}

impl Files<'_> {
    /// Does what `--dry-run` asks. Without a lease, that needs no sandbox.
    pub async fn preview(&self, config: Config, lease: Option<&str>) -> Outcome {
        let plan = match lease {
            None => Workspace::plan_for_empty(&self.folder)?,
            Some(id) => {
                Target::with_config(self.global, config, Leases::Lasting, async |target| {
                    let environment = &target.environment();
                    let lease = &lookup::lease(environment, id).await?;
                    let workspace = &workspace(self.global, environment, lease)?;
                    Ok(watched(workspace, "comparing files").plan(&self.folder).await?)
                })
                .await?
            }
        };
        report::plan(&plan, self.global.json).map(|()| 0)
    }

    /// The workspace, if any files are to move. Only a lease that lasts needs a lasting record.
    pub fn open(
        &self,
        environment: &Environment,
        lease: &Lease,
        leases: Leases,
    ) -> Result<Option<Workspace>> {
        let open = if leases == Leases::Lasting { workspace } else { for_copies };
        (self.sends || self.selection.is_some())
            .then(|| open(self.global, environment, lease))
            .transpose()
    }

    /// Does what `--sync` asks, unless a signal comes first.
    pub async fn send(
        &self,
        workspace: Option<&Workspace>,
        interrupts: &mut Interrupts,
    ) -> Result<()> {
        if let Some(workspace) = workspace.filter(|_| self.sends) {
            let workspace = &watched(workspace, "sending files");
            finish(workspace, interrupts, workspace.sync(&self.folder, report::unpulled)).await?;
        }
        Ok(())
    }

    /// Does what `--pull` asks after a command that ended with `status`, and gives ours.
    pub async fn bring_back(
        &self,
        workspace: Option<&Workspace>,
        interrupts: &mut Interrupts,
        status: u8,
    ) -> Outcome {
        let wanted = workspace.zip(self.selection.as_ref());
        let Some((workspace, selection)) = wanted.filter(|_| interrupts.status().is_none()) else {
            return Ok(status);
        };
        let pulled = {
            let workspace = &watched(workspace, "fetching files");
            finish(workspace, interrupts, workspace.pull(&self.folder, selection)).await
        };
        match pulled.and_then(|pulled| pulled.map_or(Ok(true), |pulled| report::pulled(&pulled))) {
            Ok(false) if status == 0 => Ok(OWN_FAILURE),
            Err(error) if status == 0 => Err(error),
            // A command that failed may well have left no results, and its status says more.
            Err(error) => {
                print::remark("warning", format!("{error:#}"));
                Ok(status)
            }
            Ok(_) => Ok(status),
        }
    }
}
