//! `lease acquire` and `lease resume`.

use anyhow::Result;
use clap::Args;
use host_harness::{Grant, LeaseRequest, Purpose, Tenure};

use crate::cli::global::Outcome;
use crate::cli::interrupts::Interrupts;
use crate::cli::local::prepare;
use crate::cli::shape::options::Shape;
use crate::cli::shape::overlay::{Overlay, budget_of, least_budget};
use crate::cli::target::{self, SLOW_CALL, Target};
use crate::cli::{acquiring, lookup, print, progress, values};
use crate::json;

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
    pub async fn run(self, target: Target, as_json: bool) -> Outcome {
        let request = LeaseRequest {
            agent_id: self.agent,
            workspace_id: self.workspace,
            cwd: self.cwd,
            expires_at: self.ttl.map(|ttl| values::now_ms() + ttl),
            tenure: Tenure::UntilIdle,
            ..LeaseRequest::for_run(acquiring::RUN)
        };
        let wanted = self.shape.for_new_lease()?;
        let target = &target.under(&wanted.overlay).await?;
        if target.is_local
            && let Some(status) = prepare::new_sandbox(&target.config, &wanted.spec, &[]).await?
        {
            return Ok(status);
        }
        let mut interrupts = Interrupts::catch()?;
        if let Some(grant) = acquiring::acquire(
            target,
            &target.environment_named(&self.environment),
            request,
            Purpose::Run,
            &wanted,
            &mut interrupts,
        )
        .await?
        {
            print_grant(&grant, as_json)?;
        }
        Ok(interrupts.status().unwrap_or(0))
    }
}

pub async fn resume(
    target: Target,
    id: &str,
    budget_nano_usd: Option<u64>,
    as_json: bool,
) -> Result<()> {
    let (lease, details) = lookup::lease_with_details(&target.environment(), id).await?;
    let usual =
        budget_of(&target.config).and_then(|_| least_budget(&target.config, details.as_ref()?));
    let overlay = Overlay { budget_nano_usd: budget_nano_usd.or(usual), ..Overlay::default() };
    let target = target.for_existing(details.as_ref())?.under(&overlay).await?;
    let patient = target.environment().limited_to(SLOW_CALL);
    let resuming = patient.resume(&lease, Tenure::UntilIdle);
    print_grant(&progress::during("resuming", resuming).await?, as_json)
}

fn print_grant(grant: &Grant, as_json: bool) -> Result<()> {
    if as_json { print::json(&json::grant(grant)) } else { print::line(&grant.lease.id) }
}
