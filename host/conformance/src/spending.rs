//! Checks of what a bridge records of costs, and of budgets.

use anyhow::{Context, Result, ensure};
use bridge_wire::capability::USAGE;
use bridge_wire::usage::to_usd;
use host_sandbox::{Command, Grouping, Status, UsageTotals};
use serde_json::json;

use crate::check::{Check, check};
use crate::fixture::{Fixture, Inconclusive};

pub fn checks() -> Vec<Check> {
    vec![
        check!("usage counts a running sandbox, under its environment", usage).needs(USAGE),
        check!("a run that spends its budget is stopped, and keeps its files", budget).needs(USAGE),
    ]
}

/// What the shared sandbox has cost so far.
async fn cost(fixture: &Fixture) -> Result<UsageTotals> {
    let (environment, lease) = fixture.sandbox()?;
    let cost = environment.show(&lease.id).await?.cost;
    ensure!(cost.boots == 1 && cost.running_ms > 0, "the lease's cost is {cost:?}");
    Ok(cost)
}

async fn usage(fixture: &Fixture) -> Result<()> {
    let own = cost(fixture).await?;
    let (environment, _) = fixture.sandbox()?;
    let report = environment.usage(0, Grouping::Environment).await?;
    let id = Some(&environment.scope.environment_id);
    let row = report.rows.iter().find(|row| row.name.as_ref() == id);
    let counted = row.context("the report has no row for the environment")?.totals;
    let [own_ms, row_ms, all_ms] = [own, counted, report.total].map(|totals| totals.running_ms);
    ensure!(
        own_ms <= row_ms && row_ms <= all_ms,
        "the lease has run for {own_ms} ms, its environment for {row_ms}, and all for {all_ms}"
    );
    Ok(())
}

async fn budget(fixture: &Fixture) -> Result<()> {
    let UsageTotals { nano_usd, running_ms, .. } = cost(fixture).await?;
    // Whatever the size and the prices, this lasts for a second at most.
    let usd = to_usd(nano_usd) * 1000.0 / running_ms as f64;
    if nano_usd == 0 {
        return Err(Inconclusive("this bridge's prices are zero".into()).into());
    }
    let (environment, lease) = match fixture.open(json!({ "maxCostUsd": usd.max(1e-6) })).await {
        // A cold start may use it all.
        Err(error) if error.to_string().contains("budget") => return Ok(()),
        opened => opened?,
    };
    // It is either ended or refused, whichever news comes first.
    if let Ok(output) = environment.output(&lease, &Command::new(["sleep", "600"]), b"").await {
        let status = output.status;
        ensure!(matches!(status, Status::Signalled(_)), "the command's status was {status:?}");
    }
    let view = environment.show(&lease.id).await?;
    ensure!(view.spent_budget().is_some(), "it was stopped with a budget of {:?}", view.budget);
    ensure!(view.end_reason.is_none(), "it ended, and lost its files: {:?}", view.end_reason);
    Ok(())
}
