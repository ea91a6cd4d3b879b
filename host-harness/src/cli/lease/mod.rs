//! `lease …`: a lease's life, by hand.

mod end;
mod listing;
mod show;
mod table;

use anyhow::Result;
use clap::{Args, Subcommand};
use host_harness::{Grant, LeaseRequest, Purpose, Tenure};

use super::global::{Global, Outcome};
use super::interrupts::Interrupts;
use super::local::prepare;
use super::shape::options::Shape;
use super::target::{self, Leases, Target};
use super::{completions, lookup, print, progress, sandbox, values};
use crate::json;

#[derive(Subcommand)]
pub enum Action {
    /// Start a sandbox and print its lease's id. It lasts until it has been idle for sleepAfter
    Acquire(Box<Acquire>),
    /// Check that a lease still has its sandbox, and count that as use
    Resume {
        #[arg(add = completions::leases())]
        id: String,
    },
    /// End a run's use of a lease: keep it if it is reusable, and destroy it if not
    Release {
        #[arg(add = completions::leases())]
        id: String,
        /// End whatever is running in a sandbox that is kept
        #[arg(long)]
        cancel_active_work: bool,
    },
    /// End leases and their sandboxes for good
    Destroy {
        #[arg(required = true, value_name = "ID", add = completions::leases())]
        ids: Vec<String>,
    },
    /// List the bridge's leases, without waking any
    #[command(alias = "ls")]
    List(listing::List),
    /// Show one lease: its spec, holders, commands and latest events, and why it ended
    Show {
        #[arg(add = completions::leases())]
        id: String,
    },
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
    #[command(flatten)]
    shape: Shape,
}

impl Action {
    pub async fn run(self, global: &Global) -> Outcome {
        let as_json = global.json;
        Target::with(global, Leases::Lasting, async |target| {
            let environment = &target.environment();
            match self {
                Self::Acquire(acquire) => return acquire.run(&target, as_json).await,
                Self::Resume { id } => {
                    let lease = lookup::lease(environment, &id).await?;
                    let resuming = environment.resume(&lease, Tenure::UntilIdle);
                    print_grant(&progress::during("resuming", resuming).await?, as_json)?;
                }
                Self::Release { id, cancel_active_work } => {
                    let how = end::How::Release { cancel_active_work };
                    return end::run(global, environment, &[id], how).await;
                }
                Self::Destroy { ids } => {
                    return end::run(global, environment, &ids, end::How::Destroy).await;
                }
                Self::List(list) => list.run(environment, as_json).await?,
                Self::Show { id } => show::run(environment, &id, as_json).await?,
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
            expires_at: self.ttl.map(|ttl| values::now_ms() + ttl),
            tenure: Tenure::UntilIdle,
            ..LeaseRequest::for_run(sandbox::RUN)
        };
        let wanted = self.shape.for_new_lease()?;
        if target.is_local
            && let Some(status) = prepare::new_sandbox(&wanted.spec, &[]).await?
        {
            return Ok(status);
        }
        let mut interrupts = Interrupts::catch()?;
        if let Some(grant) = sandbox::acquire(
            &target.environment_named(&self.environment),
            &request,
            Purpose::Run,
            wanted,
            &mut interrupts,
        )
        .await?
        {
            print_grant(&grant, as_json)?;
        }
        Ok(interrupts.status().unwrap_or(0))
    }
}

fn print_grant(grant: &Grant, as_json: bool) -> Result<()> {
    if as_json { print::json(&json::grant(grant)) } else { print::line(&grant.lease.id) }
}
