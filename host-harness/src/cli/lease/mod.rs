//! `lease …`: a lease's life, by hand.

mod listing;

use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::Result;
use clap::{Args, Subcommand};
use host_harness::{Ending, Environment, ErrorKind, Grant, LeaseRequest, Purpose, Tenure};
use serde_json::json;

use super::global::{Global, Outcome};
use super::interrupts::Interrupts;
use super::target::{self, Leases, Target};
use super::{print, progress, sandbox, values};
use crate::json;

#[derive(Subcommand)]
pub enum Action {
    /// Start a sandbox and print its lease's id. It lasts until it has been idle for sleepAfter
    Acquire(Acquire),
    /// Check that a lease still has its sandbox, and count that as use
    Resume { id: String },
    /// End a run's use of a lease: keep it if it is reusable, and destroy it if not
    Release {
        id: String,
        /// End whatever is running in a sandbox that is kept
        #[arg(long)]
        cancel_active_work: bool,
    },
    /// End a lease and its sandbox for good
    Destroy { id: String },
    /// List the bridge's leases, without waking any
    #[command(alias = "ls")]
    List(listing::List),
    /// Show one lease and its commands
    Show { id: String },
    /// Find our leases that are idle, unheld and not kept for reuse; destroy them with --yes
    Gc(listing::Gc),
}

#[derive(Args)]
pub struct Acquire {
    /// End the lease after this long, whatever it is doing
    #[arg(long, value_name = "TIME", value_parser = values::millis)]
    ttl: Option<u64>,
    /// The workspace, in place of the config's requestedCwd
    #[arg(long, value_name = "DIR")]
    cwd: Option<String>,
    /// With --agent and --workspace, decides which sandbox is reused under reuseLease
    #[arg(long, value_name = "ID", default_value = target::ENVIRONMENT)]
    environment: String,
    /// The agent that the lease is for
    #[arg(long, value_name = "ID")]
    agent: Option<String>,
    /// The execution workspace that the lease is for
    #[arg(long, value_name = "ID")]
    workspace: Option<String>,
}

impl Action {
    pub async fn run(self, global: &Global) -> Outcome {
        let as_json = global.json;
        Target::with(global, Leases::Lasting, async |target| {
            let environment = &target.environment();
            match self {
                Self::Acquire(acquire) => return acquire.run(&target, as_json).await,
                Self::Resume { id } => {
                    let lease = sandbox::find(environment, &id).await?;
                    print_grant(
                        &progress::during(
                            "resuming",
                            environment.resume(&lease, Tenure::UntilIdle),
                        )
                        .await?,
                        as_json,
                    )?;
                }
                Self::Release { id, cancel_active_work } => {
                    end(environment, &id, Some(cancel_active_work), as_json).await?
                }
                Self::Destroy { id } => end(environment, &id, None, as_json).await?,
                Self::List(list) => list.run(environment, as_json).await?,
                Self::Show { id } => listing::show(environment, &id, as_json).await?,
                Self::Gc(gc) => gc.run(environment, as_json).await?,
            }
            Ok(0)
        })
        .await
    }
}

impl Acquire {
    async fn run(self, target: &Target, as_json: bool) -> Outcome {
        let request = LeaseRequest {
            agent_id: self.agent,
            workspace_id: self.workspace,
            cwd: self.cwd,
            expires_at: self.ttl.map(|ttl| now_ms() + ttl),
            tenure: Tenure::UntilIdle,
            ..LeaseRequest::for_run(sandbox::RUN)
        };
        let mut interrupts = Interrupts::catch()?;
        if let Some(grant) = sandbox::acquire(
            &target.environment_named(&self.environment),
            &request,
            Purpose::Run,
            &mut interrupts,
        )
        .await?
        {
            print_grant(&grant, as_json)?;
        }
        Ok(interrupts.status().unwrap_or(0))
    }
}

fn now_ms() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64
}

fn print_grant(grant: &Grant, as_json: bool) -> Result<()> {
    if as_json { print::json(&json::grant(grant)) } else { print::line(&grant.lease.id) }
}

/// Releases, with or without cancelling its work, or else destroys.
async fn end(
    environment: &Environment,
    id: &str,
    release: Option<bool>,
    as_json: bool,
) -> Result<()> {
    let work = async {
        match (environment.find(id).await, release) {
            (Ok(lease), Some(cancel)) => environment.release(&lease, cancel).await,
            (Ok(lease), None) => environment.destroy(&lease).await,
            // Ending a lease can be repeated, also after the bridge has forgotten it.
            (Err(error), _) if error.kind == ErrorKind::LeaseLost => {
                print::remark("note", format!("the bridge has no lease {id}"));
                let proved = environment.describe().await?.can("receipts");
                Ok(if proved { Ending::Destroyed } else { Ending::Unconfirmed })
            }
            (Err(error), _) => Err(error),
        }
    };
    let state = progress::during("ending the lease", work).await?.as_str();
    if as_json {
        print::json(&json!({ "providerLeaseId": id, "state": state }))
    } else {
        print::line(format!("{id} {state}"))
    }
}
