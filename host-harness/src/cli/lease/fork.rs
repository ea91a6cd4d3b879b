//! `lease fork`: new leases that start with another's files.

use std::pin::pin;

use anyhow::Result;
use clap::Args;
use host_harness::{Details, Environment, Grant, LeaseRequest, SyncRecord, Tenure};
use serde_json::{Value, json};

use crate::cli::global::{Global, Outcome};
use crate::cli::interrupts::Interrupts;
use crate::cli::print::refusal;
use crate::cli::shape::overlay::{Overlay, WHEN_IDLE, least_budget};
use crate::cli::shape::terms::Lifetime;
use crate::cli::target::{SLOW_CALL, Target};
use crate::cli::{acquiring, completions, lookup, print, progress, sync};
use crate::json;

#[derive(Args)]
pub struct Fork {
    #[arg(add = completions::leases())]
    id: String,
    /// How many to make. If one fails, none is left
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=100))]
    count: u32,
    #[command(flatten)]
    lifetime: Lifetime,
}

impl Fork {
    pub async fn run(self, global: &Global, target: Target) -> Outcome {
        let source = lookup::details(&target.environment(), &self.id).await?;
        let overlay = inherited(self.lifetime.overlay(), &source, &target.config)?;
        let target = target.for_existing(Some(&source))?.under(&overlay).await?;
        let environment = &target.environment().limited_to(SLOW_CALL);
        let (lease, interrupts) = (&source.entry.lease, &mut Interrupts::catch()?);
        let workspace = sync::workspace(global, environment, lease).ok();
        let holding = async {
            let Some(workspace) = &workspace else { return Ok(None) };
            progress::during("waiting for a sync or a pull", workspace.hold_record()).await
        };
        let Some(record) = interrupts.unless(holding).await.transpose()? else {
            return Ok(interrupts.status().unwrap_or_default());
        };

        let request =
            LeaseRequest { tenure: Tenure::UntilIdle, ..LeaseRequest::for_run(acquiring::RUN) };
        let forking = environment.fork(lease, &request, self.count);
        let mut forking = pin!(progress::during("copying the sandbox", forking));
        let Some(forks) = interrupts.unless(&mut forking).await.transpose()? else {
            acquiring::say_waiting("the copy");
            let forks = interrupts.unless(forking).await.and_then(Result::ok).unwrap_or_default();
            destroy(environment, &forks, interrupts).await;
            return Ok(interrupts.status().unwrap_or_default());
        };
        let shown = pass_on(global, environment, record.as_ref(), &forks)
            .and_then(|()| print_ids(&forks, global.json));
        if shown.is_err() {
            destroy(environment, &forks, interrupts).await;
        }
        shown.map(|()| 0)
    }
}

/// A fork sleeps if its source does, and has no larger a budget unless an option gives one.
fn inherited(given: Overlay, source: &Details, config: &Value) -> Result<Overlay> {
    if source.sleeps && given.sleeps == Some(false) {
        return Err(refusal(
            format!("lease {} sleeps when it is idle, and so do its forks", source.entry.lease.id),
            "leave out --when-idle, or start leases from a snapshot of it",
        ));
    }
    Ok(Overlay {
        sleeps: given.sleeps.or(Some(config[WHEN_IDLE] == "sleep")),
        budget_nano_usd: given.budget_nano_usd.or(least_budget(config, source)),
        ..given
    })
}

fn pass_on(
    global: &Global,
    environment: &Environment,
    record: Option<&SyncRecord>,
    forks: &[Grant],
) -> Result<()> {
    let Some(record) = record else { return Ok(()) };
    for fork in forks {
        sync::workspace(global, environment, &fork.lease)?.inherit(record)?;
    }
    Ok(())
}

fn print_ids(forks: &[Grant], as_json: bool) -> Result<()> {
    match as_json {
        true => print::json(&json!({ "leases": forks.iter().map(json::grant).collect::<Value>() })),
        false => forks.iter().try_for_each(|fork| print::line(&fork.lease.id)),
    }
}

async fn destroy(environment: &Environment, forks: &[Grant], interrupts: &mut Interrupts) {
    for fork in forks {
        acquiring::destroy(environment, &fork.lease, interrupts).await;
    }
}
