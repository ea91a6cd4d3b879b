//! `lease acquire` and `lease resume`.

use anyhow::Result;
use clap::Args;
use host_harness::words::now_ms;
use host_harness::{Environment, Grant, LeaseRequest, Purpose, Tenure};
use host_worker::shapes;

use crate::cli::global::{Global, Outcome};
use crate::cli::interrupts::Interrupts;
use crate::cli::shape::options::Shape;
use crate::cli::target::{self, Target};
use crate::cli::{acquiring, lookup, print, progress, values};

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

impl Acquire {
    pub async fn run(self, mut target: Target, global: &Global) -> Outcome {
        let request = LeaseRequest {
            purpose: Purpose::Run,
            agent_id: self.agent,
            workspace_id: self.workspace,
            cwd: self.cwd,
            expires_at: self.ttl.map(|ttl| now_ms() + ttl),
            tenure: Tenure::UntilIdle,
            ..self.shape.for_new_lease(global)?
        };
        target.environment.scope.environment_id = self.environment;
        let interrupts = &mut Interrupts::catch()?;
        if let Some(sandbox) = acquiring::open(&target, request, &[], interrupts).await? {
            print_grant(sandbox.grant(), global.json)?;
        }
        Ok(interrupts.status().unwrap_or(0))
    }
}

pub async fn resume(
    environment: &Environment,
    id: &str,
    budget_nano_usd: Option<u64>,
    as_json: bool,
) -> Result<()> {
    let lease = lookup::lease(environment, id).await?;
    let request = LeaseRequest { budget_nano_usd, ..LeaseRequest::by_hand(acquiring::RUN) };
    print_grant(&progress::during("resuming", environment.resume(&lease, &request)).await?, as_json)
}

fn print_grant(grant: &Grant, as_json: bool) -> Result<()> {
    if as_json { print::json(&shapes::grant(grant)) } else { print::line(&grant.lease.id) }
}
