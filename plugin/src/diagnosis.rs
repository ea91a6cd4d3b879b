//! Finding out whether an environment works, and what its bridge can do.

use std::time::Duration;

use bridge_wire::lease::{Isolation, Keeping, Saving};

use crate::agents::{inventory, runner};
use crate::call::Call;
use crate::dialect::{self, Dialect};
use crate::error::{Error, Kind, Result, one_line};
use crate::link::RetryLimit;
use crate::types::grant::Order;
use crate::types::lease::Lease;
use crate::wit::{
    Bridge, Command, Diagnostic, LeaseRequest, ProbeReport, Purpose, Severity, Status,
};
use crate::{commands, orders};

/// What a probe keeps back from its budget, to destroy its sandbox in.
const CLEAN_UP: Duration = Duration::from_secs(15);

pub async fn describe(call: &Call<'_>) -> Result<Bridge> {
    Ok(dialect::detect(call, RetryLimit::DIAGNOSIS).await?.1)
}

pub async fn refuses_strangers(call: &Call<'_>) -> Result<bool> {
    dialect::on_any(call, async |dialect| {
        let refuses = dialect.refuses_strangers(call, RetryLimit::DIAGNOSIS).await;
        refuses.map_err(|failure| failure.into_error(call))
    })
    .await
}

pub async fn probe(call: &Call<'_>) -> ProbeReport {
    let (dialect, bridge) = match dialect::detect(call, RetryLimit::DIAGNOSIS).await {
        Ok(found) => found,
        Err(error) => return report(None, Err(error)),
    };
    let mut runner_obstacle = None;
    let outcome = try_a_sandbox(call, dialect, &bridge).await.map(|Outlook { agents, runner }| {
        runner_obstacle = runner.err().map(Into::into);
        let version = bridge.version.as_deref().map(one_line);
        let version = version.map(|version| format!(" (version {version})")).unwrap_or_default();
        let in_image = call.config.image.as_ref().map(|_| Isolation::Container);
        let isolation = in_image.or(call.config.named_isolation());
        let mut summary = format!(
            "Ran a command in a sandbox on the {} bridge at {}{version}. Commands are {}.{agents}",
            one_line(&bridge.kind),
            call.config.bridge_base_url,
            isolation.unwrap_or(bridge.isolation.into()).in_words()
        );
        // The host's form shows nothing but the summary.
        if let Some(first) = bridge.limitations.first() {
            summary += &format!(" Warning: {}.", Error::from(first.clone()));
        }
        summary
    });
    ProbeReport { runner_obstacle, ..report(Some(bridge), outcome) }
}

/// `outcome` is a line about the bridge that worked, or the error.
pub fn report(bridge: Option<Bridge>, outcome: Result<String>) -> ProbeReport {
    let failure = outcome.clone().err();
    let failure = failure.map(|it| Diagnostic { severity: Severity::Error, problem: it.into() });
    let limitations = bridge.iter().flat_map(|bridge| bridge.limitations.clone());
    let warnings = limitations.map(|problem| Diagnostic { severity: Severity::Warning, problem });
    ProbeReport {
        ok: outcome.is_ok(),
        diagnostics: failure.into_iter().chain(warnings).collect(),
        summary: outcome.unwrap_or_else(|error| error.to_string()),
        bridge,
        runner_obstacle: None,
    }
}

/// The config's sandbox, less whatever would outlast the probe or make it slow.
async fn trial_order(call: &Call<'_>, bridge: &Bridge) -> Result<Order> {
    let request = LeaseRequest {
        purpose: Purpose::Person,
        run_id: "probe".into(),
        ..LeaseRequest::default()
    };
    let mut order = orders::complete(call, &request).await?;
    bridge.require(order.needs())?;
    order.spec.setup_script = None;
    order.previews.clear();
    order.keeping = Keeping {
        sleeps: false,
        saving: Saving::Never,
        has_history: false,
        budget_nano_usd: None,
        ..order.keeping
    };
    Ok(order)
}

/// Which agents would work in a sandbox.
struct Outlook {
    /// Sentences, each after a space.
    agents: String,
    runner: Result<()>,
}

async fn outlook(call: &Call<'_>, lease: &Lease) -> Outlook {
    let config = &call.config;
    let programs = inventory::programs(call, lease).await;
    let agents = programs.iter().map(|it| format!(" {}", inventory::describe(config, lease, it)));
    let agents = agents.collect();
    let runner = runner::check(call, lease).await.and(programs);
    Outlook {
        agents,
        runner: runner.and_then(|it| inventory::check_for_runner(config, lease, &it)),
    }
}

async fn try_a_sandbox(call: &Call<'_>, dialect: &dyn Dialect, bridge: &Bridge) -> Result<Outlook> {
    let trial = call.leaving(CLEAN_UP);
    let lease = dialect.acquire(&trial, &trial_order(call, bridge).await?).await?.lease;
    let command = Command {
        argv: vec!["echo".into(), "ready".into()],
        timeout_ms: Some(30_000),
        ..Command::default()
    };
    let outlook = match check_echo(commands::capture(&trial, &lease, command).await) {
        Ok(()) => Ok(outlook(&trial, &lease).await),
        Err(error) => Err(error),
    };
    let destroyed = dialect.destroy(call, &lease).await;
    outlook.and_then(|outlook| destroyed.map(|_| outlook))
}

fn check_echo(ran: Result<(Status, String)>) -> Result<()> {
    let (status, output) = ran?;
    if status != Status::Exited(0) || output != "ready\n" {
        let message =
            format!("`echo ready` in the sandbox {status} and printed \"{}\"", one_line(&output));
        return Err(Error::new(Kind::Other, "probe_failed", message)
            .with_hint("check the container's image"));
    }
    Ok(())
}
