//! `recover`: all of an agent's work comes out of the lease that it was kept in.

use std::path::Path;

use anyhow::Result;
use clap::Args;
use host_harness::git::{self, Channel, Repository};
use host_harness::{Details, Environment, Lease, Mapping, MappingKind};
use serde_json::json;

use super::stopping::finish;
use crate::cli::config_file::Config;
use crate::cli::global::{Global, Outcome};
use crate::cli::interrupts::Interrupts;
use crate::cli::print::{self, refusal};
use crate::cli::target::{Leases, SLOW_CALL, Target};
use crate::cli::{completions, leased, lookup, progress, sync};

/// In place of the run's own, which may be spent. It pays for hours.
const BUDGET_USD: u32 = 1;
/// The host's own files, which have its keys, and what can be installed again.
const NOT_WORK: [&str; 3] = ["./.paperclip-runtime", "./.evermore-runtime", "node_modules"];

#[derive(Args)]
pub struct Recover {
    /// The lease that the plugin's log names
    #[arg(add = completions::leases())]
    lease: String,
    /// The bridge's address, in place of --config. Its token comes from BRIDGE_AUTH_TOKEN
    #[arg(long, value_name = "URL", conflicts_with = "config")]
    bridge: Option<String>,
    /// Copy the files into this new folder, even from inside a git repository
    #[arg(long, value_name = "DIR")]
    into: Option<std::path::PathBuf>,
}

impl Recover {
    pub async fn run(self, global: &Global) -> Outcome {
        let config = match &self.bridge {
            Some(url) => Config::of_bridge(url),
            None => Config::of(global)?,
        };
        Target::with_config(global, config, Leases::Lasting, async |target| {
            let environment = &target.environment();
            let details = lookup::details(environment, &self.lease).await?;
            let (lease, interrupts) = (&details.entry.lease, &mut Interrupts::catch()?);
            progress::during("waking the sandbox", wake(&target, &details)).await?;
            let brought = self.bring(global, environment, lease, interrupts).await;
            if leased::is_asleep(&details) {
                let patient = environment.clone().limited_to(SLOW_CALL);
                // If this fails, it sleeps once it is idle.
                _ = progress::during("putting it back to sleep", patient.sleep(lease, false)).await;
            }
            brought.map(|()| interrupts.status().unwrap_or_default())
        })
        .await
    }

    async fn bring(
        &self,
        global: &Global,
        environment: &Environment,
        lease: &Lease,
        interrupts: &mut Interrupts,
    ) -> Result<()> {
        let channel = &Channel::new(environment, lease);
        let gathering = git::branch_all_work(channel);
        let Some(has_git) = finish("gathering the work", channel, interrupts, gathering).await?
        else {
            return Ok(());
        };
        if has_git
            && self.into.is_none()
            && let Ok(repository) = Repository::around(Path::new(".")).await
        {
            let (top, is_dirty) = (repository.top().to_owned(), repository.is_dirty().await?);
            let hint = "if this is the project's repository, `--into DIR` copies the files instead";
            let fetching =
                async { git::fetch(channel, repository).await.map_err(|it| it.with_hint(hint)) };
            return match finish("fetching the work", channel, interrupts, fetching).await? {
                Some(fetched) => super::fetch::report(global, &fetched, &top, is_dirty),
                None => Ok(()),
            };
        }
        let folder = self.into.clone().unwrap_or_else(|| lease.id.clone().into());
        copy(global, environment, lease, &folder, interrupts).await
    }
}

async fn wake(target: &Target, details: &Details) -> Result<()> {
    let lease = &details.entry.lease;
    if details.budget.is_none() || details.entry.held {
        return leased::wake(&target.environment(), lease).await;
    }
    let mut funded = target.clone();
    funded.config["maxCostUsd"] = BUDGET_USD.into();
    leased::give_budget(&funded.environment(), lease).await
}

async fn copy(
    global: &Global,
    environment: &Environment,
    lease: &Lease,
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
    let workspace = sync::watched(&sync::for_copies(global, environment, lease)?, "fetching files");
    match sync::finish(&workspace, interrupts, workspace.copy_out(mapping)).await? {
        Some(_) if global.json => print::json(&json!({ "folder": folder.to_string_lossy() })),
        Some(_) => print::line(format!("the workspace's files are in {}", folder.display())),
        None => Ok(()),
    }
}
