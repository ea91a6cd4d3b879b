//! `lease …`: a lease's life, by hand.

mod acquire;
mod end;
mod fork;
mod listing;
mod network;
mod show;
mod table;

use anyhow::Result;
use clap::Subcommand;
use host_harness::{Disposal, Environment};
use serde_json::json;

use super::global::{Global, Outcome};
use super::project::choice;
use super::target::Target;
use super::{completions, lookup, print, progress, values};

#[derive(Subcommand)]
pub enum Action {
    /// Start a sandbox and print its lease's id. It sleeps once it has been idle for sleepAfter
    Acquire(Box<acquire::Acquire>),
    /// Check that a lease still has its sandbox, wake it if it sleeps, and count that as use
    Resume {
        /// A lease [default: the project's]
        #[arg(add = completions::leases())]
        id: Option<String>,
        /// Give it a new budget of this many US dollars, counted from now
        #[arg(long, value_name = "USD", value_parser = values::nano_usd)]
        budget: Option<u64>,
    },
    /// Save a lease's files and stop its sandbox, until the next command wakes it
    Sleep {
        /// A lease [default: the project's]
        #[arg(add = completions::leases())]
        id: Option<String>,
        /// Also end commands that someone is waiting for. Detached ones always end
        #[arg(long)]
        force: bool,
    },
    /// Start new leases with a copy of one's files, and print their ids
    Fork(fork::Fork),
    /// List the hosts that a sandbox has asked for, or change which it may reach
    Network(network::Network),
    /// End a run's use of a lease: keep it if it is reusable, and destroy it if not
    Release {
        /// A lease [default: the project's]
        #[arg(add = completions::leases())]
        id: Option<String>,
        /// End whatever is running in a sandbox that is kept
        #[arg(long)]
        cancel_active_work: bool,
    },
    /// End leases and their sandboxes, after saving any files and commits that were never pulled
    Destroy {
        /// Leases [default: the project's]
        #[arg(value_name = "ID", add = completions::leases())]
        ids: Vec<String>,
        /// Save nothing, and delete any history that is kept. With LEASE@N, delete work that was saved
        #[arg(short, long)]
        force: bool,
    },
    /// List the bridge's leases without waking any, and the work that was saved from ended ones
    #[command(alias = "ls")]
    List(listing::List),
    /// Show one lease: its spec, holders, commands and latest events, and why it ended
    Show {
        /// A lease [default: the project's]
        #[arg(add = completions::leases())]
        id: Option<String>,
    },
    /// Find our leases that are idle, unheld and not kept for reuse; destroy them with --yes
    Gc(listing::Gc),
}

impl Action {
    /// For one that acts on a single lease: the one that was typed, if any was.
    fn lease(&self) -> Option<Option<String>> {
        match self {
            Self::Resume { id, .. }
            | Self::Sleep { id, .. }
            | Self::Release { id, .. }
            | Self::Show { id }
            | Self::Fork(fork::Fork { id, .. })
            | Self::Network(network::Network { id, .. }) => Some(id.clone()),
            Self::Destroy { ids, .. } => (ids.len() < 2).then(|| ids.first().cloned()),
            Self::Acquire(_) | Self::List(_) | Self::Gc(_) => None,
        }
    }

    pub async fn run(self, global: &Global) -> Outcome {
        let as_json = global.json;
        let (target, id) = match self.lease() {
            // A script's list of ids may have come out empty.
            Some(None) if matches!(self, Self::Destroy { force: true, .. }) => {
                let (_, id) = choice::lease(global, None).await?;
                return Err(print::refusal(
                    "--force discards work, so it needs the lease's name",
                    format!(
                        "for this project's sandbox, that is `host-harness lease destroy --force {id}`"
                    ),
                ));
            }
            Some(typed) => choice::lease(global, typed).await?,
            None => (Target::open(global).await?, String::new()),
        };
        let environment = &target.environment;
        match self {
            Self::Acquire(acquire) => return acquire.run(target, global).await,
            Self::Resume { budget, .. } => {
                acquire::resume(environment, &id, budget, as_json).await?
            }
            Self::Sleep { force, .. } => sleep(environment, &id, force, as_json).await?,
            Self::Fork(_) if global.isolation.for_lease().is_some() => {
                let fix = "leave --isolation and HOST_HARNESS_ISOLATION out";
                return Err(crate::cli::print::refusal(
                    "a fork has the isolation of its source",
                    fix,
                ));
            }
            Self::Fork(fork) => return fork.run(environment, &id, as_json).await,
            Self::Network(network) => network.run(environment, &id, as_json).await?,
            Self::Release { cancel_active_work, .. } => {
                let disposal =
                    if cancel_active_work { Disposal::Cancel } else { Disposal::Release };
                return end::run(environment, &[id], end::How::Release(disposal), as_json).await;
            }
            Self::Destroy { ids, force } => {
                let how = if force { end::How::Discard } else { end::How::Close };
                let ids = if ids.len() > 1 { ids } else { vec![id] };
                return end::run(environment, &ids, how, as_json).await;
            }
            Self::List(list) => list.run(environment, as_json).await?,
            Self::Show { .. } => show::run(environment, &id, as_json).await?,
            Self::Gc(gc) => gc.run(environment, as_json).await?,
        }
        Ok(0)
    }
}

async fn sleep(environment: &Environment, id: &str, force: bool, as_json: bool) -> Result<()> {
    let lease = lookup::lease(environment, id).await?;
    progress::during("saving the sandbox's files", environment.sleep(&lease, force)).await?;
    match as_json {
        true => print::json(&json!({ "providerLeaseId": lease.id, "state": "asleep" })),
        false => print::line(format!("{} asleep", lease.id)),
    }
}
