//! `recover`: all of an agent's work comes out of the lease that it was kept in.

use std::path::Path;

use anyhow::Result;
use clap::Args;
use futures_util::TryFutureExt;
use host_harness::git::{self, Channel, Repository, WayOut};
use host_harness::{Config, LeaseState, Mapping, MappingKind, NOT_WORK, Sandbox, Workspace};
use serde_json::json;

use super::stopping::finish;
use crate::cli::global::{Global, Outcome};
use crate::cli::interrupts::Interrupts;
use crate::cli::print::{self, refusal};
use crate::cli::project::choice;
use crate::cli::target::Target;
use crate::cli::{completions, config_file, lookup, progress, transfers};

#[derive(Args)]
pub struct Recover {
    /// The lease that the plugin's log names [default: the project's]
    #[arg(add = completions::leases())]
    lease: Option<String>,
    /// The bridge's address, in place of --config. Its token comes from BRIDGE_AUTH_TOKEN
    #[arg(long, value_name = "URL", conflicts_with = "config", requires = "lease")]
    bridge: Option<String>,
    /// Copy the files into this new folder, even from inside a git repository
    #[arg(long, value_name = "DIR")]
    into: Option<std::path::PathBuf>,
    /// Take the work as it was after this step of its history
    #[arg(long, value_name = "ID")]
    at: Option<u64>,
}

impl Recover {
    pub async fn run(self, global: &Global) -> Outcome {
        let (target, lease) = match (&self.bridge, self.lease.clone()) {
            (Some(url), Some(lease)) => {
                let config = config_file::with_token(Config::of_bridge(url));
                (Target::lasting(global, config).await?, lease)
            }
            (_, typed) => choice::lease(global, typed).await?,
        };
        let environment = &target.environment;
        if let Some((history, step)) = lookup::past(environment, &lease, self.at).await? {
            let interrupts = &mut Interrupts::catch()?;
            let revived = progress::during(super::fetch::REVIVING, history.revive(step)).await?;
            let id = &history.view().lease.id;
            let brought =
                self.bring(global, (id, &revived.sandbox, &revived.git()), interrupts).await;
            revived.end().await;
            return brought.map(|()| interrupts.status().unwrap_or_default());
        }
        if lease.contains('@') || !lookup::lives(environment, &lease).await? {
            lookup::refuse_saved(environment, &lease)?;
        }
        let view = lookup::view(environment, &lease).await?;
        let sandbox = &Sandbox::of(environment, view.lease.clone());
        let interrupts = &mut Interrupts::catch()?;
        match view.held_until().is_none() || view.state == LeaseState::Asleep {
            true => progress::during("waking the sandbox", sandbox.wake_for_fetching()).await?,
            false => progress::during("waking the sandbox", sandbox.wake()).await?,
        }
        let brought = self.bring(global, (sandbox.id(), sandbox, &sandbox.git()), interrupts).await;
        if view.state == LeaseState::Asleep {
            // Nothing was running that could have changed it since. If this fails, a destroy
            // saves the work once more.
            if brought.is_ok() && interrupts.status().is_none() {
                _ = sandbox.note_copied().await;
            }
            // If this fails, it sleeps once it is idle.
            let sleeping = environment.sleep(sandbox.lease(), false);
            _ = progress::during("putting it back to sleep", sleeping).await;
        }
        brought.map(|()| interrupts.status().unwrap_or_default())
    }

    async fn bring(
        &self,
        global: &Global,
        (id, sandbox, channel): (&str, &Sandbox, &Channel<'_>),
        interrupts: &mut Interrupts,
    ) -> Result<()> {
        let repository = match self.into {
            None => Repository::around(Path::new(".")).await.ok(),
            Some(_) => None,
        };
        let way_out = if repository.is_some() { WayOut::Fetch } else { WayOut::Copy };
        let gathering = git::branch_all_work(channel, way_out);
        let Some(has_git) = finish("gathering the work", channel, interrupts, gathering).await?
        else {
            return Ok(());
        };
        if let Some(repository) = repository.filter(|_| has_git) {
            let hint = "if this is the project's repository, `--into DIR` copies the files instead";
            let fetching = git::fetch(channel, repository.clone()).map_err(|it| it.with_hint(hint));
            return match finish("fetching the work", channel, interrupts, fetching).await? {
                Some(fetched) => super::fetch::report(global, &fetched, &repository).await,
                None => Ok(()),
            };
        }
        let folder = self.into.clone().unwrap_or_else(|| id.into());
        copy(global, sandbox, &folder, interrupts).await
    }
}

async fn copy(
    global: &Global,
    sandbox: &Sandbox,
    folder: &Path,
    interrupts: &mut Interrupts,
) -> Result<()> {
    if folder.symlink_metadata().is_ok() {
        let problem = format!("{} is there already", folder.display());
        return Err(refusal(problem, "name a new folder with --into"));
    }
    let mapping = Mapping {
        source: ".".into(),
        target: folder.into(),
        kind: MappingKind::Directory,
        exclude: NOT_WORK.map(String::from).into(),
        ..Mapping::default()
    };
    let workspace = Workspace::temporary(sandbox.environment(), sandbox.lease())?;
    let workspace = transfers::watched(&workspace, "fetching files");
    match transfers::finish(&workspace, interrupts, workspace.copy_out(mapping)).await? {
        Some(_) if global.json => print::json(&json!({ "folder": folder.to_string_lossy() })),
        Some(_) => print::line(format!(
            "the workspace's files are in {}, apart from any node_modules",
            folder.display()
        )),
        None => Ok(()),
    }
}
