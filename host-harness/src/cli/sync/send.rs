//! `sync`: a folder goes into a lease's workspace.

use std::path::PathBuf;

use clap::Args;

use super::{folder, report};
use crate::cli::global::{Global, Outcome};
use crate::cli::interrupts::Interrupts;
use crate::cli::project::choice;
use crate::cli::transfers::{finish, watched};
use crate::cli::{completions, git, lookup};

#[derive(Args)]
pub struct Sync {
    /// A lease [default: the project's]
    #[arg(add = completions::leases())]
    lease: Option<String>,
    /// The folder to send [default: the one that was last synced, or else the current one]
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
    /// Also send the folder's branch, history and index, so that git works in the sandbox
    #[arg(long)]
    git: bool,
    /// Only list what would be added, updated and deleted
    #[arg(long)]
    dry_run: bool,
    /// Send DIR even though the lease was given another folder
    #[arg(long, requires = "folder")]
    switch_folder: bool,
}

impl Sync {
    pub async fn run(self, global: &Global) -> Outcome {
        self.folder.as_deref().map(folder::check).transpose()?;
        let (target, lease) = choice::lease(global, self.lease).await?;
        let sandbox = &lookup::sandbox(&target.environment, &lease).await?;
        let folder = &match self.folder {
            Some(named) if self.switch_folder => named,
            Some(named) => folder::to_sync(sandbox, &named).await?,
            None => folder::of(sandbox).await?,
        };
        if self.dry_run {
            let plan = watched(&sandbox.workspace()?, "comparing files").plan(folder).await?;
            return report::plan(&plan, global.json).map(|()| 0);
        }
        let history = git::History::read(self.git.then_some(folder)).await?;
        let interrupts = &mut Interrupts::catch()?;
        history.check(sandbox, interrupts).await?;
        let plan = {
            let workspace = &watched(&sandbox.workspace()?, "sending files");
            finish(workspace, interrupts, workspace.sync(folder, report::unpulled)).await?
        };
        history.send(sandbox, interrupts).await?;
        plan.map(|plan| report::synced(&plan, global.json)).transpose()?;
        Ok(interrupts.status().unwrap_or_default())
    }
}
