//! A coding agent's run, from its launch to hearing that its work is safe.

pub(crate) mod install;
pub mod inventory;
pub mod recipe;
pub(crate) mod runner;

use std::time::Duration;

use bridge_wire::lease::LeaseState;
use bridge_wire::protocol::is_runner;

use crate::call::Call;
use crate::dialect::native::session::Session;
use crate::dialect::native::{self, spending};
use crate::error::{Error, Kind, Result, one_line};
use crate::known_agents::Agent;
use crate::platform::Console;
use crate::types::lease::Lease;
use crate::wit::{Command, RunTerms, Status};
use crate::{commands, leases, secrets, unfetched};

/// A run that has been stopped is waiting to hear why.
const REASON_LIMIT: Duration = Duration::from_secs(10);

/// See WIT's `terms`.
pub fn terms(call: &Call, lease: &Lease) -> RunTerms {
    RunTerms {
        agent_name: agent_of(lease).map_or("Agent", |agent| agent.name).into(),
        agent_id: lease.agent.as_ref().and_then(|run| run.agent_id.clone()),
        protected: lease.protected().into(),
        // Only our own bridges stream a command's input.
        carries_host_tools: call.config.host_tools.0 && lease.is_native(),
        is_kept: leases::is_kept(call, lease),
        is_on_runner: lease.agent.as_ref().is_some_and(|run| is_runner(&run.adapter)),
        stays_awake_ms: call.config.stays_awake_ms(),
    }
}

/// See WIT's `protect`. A value reaches the bridge only with a command's start.
pub async fn protect(
    call: &Call<'_>,
    lease: &Lease,
    variables: Vec<(String, String)>,
) -> Result<Vec<String>> {
    let mut placeholders = Vec::new();
    for (name, value) in variables {
        if !lease.protected().contains(&name) {
            let message = format!("lease {} does not protect {}", lease.id, one_line(&name));
            return Err(Error::invalid_request(message));
        }
        placeholders.push(secrets::placeholder_for(call, &name, &value));
        let command =
            Command { argv: vec!["true".into()], env: vec![(name, value)], ..Command::default() };
        commands::capture(call, lease, command).await?;
    }
    Ok(placeholders)
}

/// See WIT's `launch`.
pub async fn launch(
    call: &Call<'_>,
    lease: &Lease,
    mut command: Command,
    console: &dyn Console,
) -> Result<Status> {
    if let Some(agent) = agent_of(lease) {
        let confined = agent.when_confined.iter().filter(|_| lease.is_isolated());
        let needed = agent.variables.iter().chain(confined);
        // Of two variables with one name the later counts, so the caller's own win.
        command.env.splice(..0, needed.map(|&(name, value)| (name.into(), value.into())));
    }
    if !unfetched::is_guarded(lease) {
        return commands::execute(call, lease, command, console).await;
    }
    let start = commands::prepare(call, lease, command)?;
    Session::unnamed(call, lease, console)?.for_agent().run(start).await
}

/// See WIT's `why-stopped`.
pub async fn why_stopped(call: &Call<'_>, lease: &Lease) -> Option<Error> {
    let generation = lease.generation("a reason").ok()?;
    let record = native::look_up(&call.within(REASON_LIMIT), &lease.id).await.ok()?;
    if record.generation != *generation {
        return None;
    }
    if let Some(error) = spending::over_budget(&record) {
        return Some(error.with_hint("raise maxCostUsd to let a run go on for longer"));
    }
    if matches!(record.state, LeaseState::Ending | LeaseState::Ended) {
        // The refusal has the bridge's own words for that end.
        return leases::renew(&call.within(REASON_LIMIT), lease).await.err();
    }
    // A sandbox that has stopped with its files kept may have been woken since.
    let is_telling = |kind: &str| matches!(kind, "stopped" | "saved" | "agent_started");
    let latest = record.events.into_iter().rev().find(|event| is_telling(&event.kind))?;
    let cause = Some(latest).filter(|event| event.kind != "agent_started")?.message;
    let message = format!("the sandbox of lease {} stopped in mid-run: {cause}", lease.id);
    Some(Error::new(Kind::LeaseLost, "sandbox_stopped", one_line(&message)))
}

/// See WIT's `conclude`.
pub async fn conclude(call: &Call<'_>, lease: &Lease, fetched: bool) -> Result<()> {
    if !lease.is_native() {
        return Ok(());
    }
    let record = match lease.holder().filter(|_| fetched && unfetched::is_guarded(lease)) {
        Some(holder) => unfetched::mark_fetched(call, lease, holder).await?,
        None => native::look_up(call, &lease.id).await?,
    };
    spending::log_cost(call, lease, record.spending);
    native::notices::warn_of_history(call, lease, &record);
    // The host releases no successful run that it keeps warm.
    if leases::is_kept(call, lease) {
        unfetched::set_aside(call, lease, &record).await?;
    }
    Ok(())
}

fn agent_of(lease: &Lease) -> Option<&'static Agent> {
    Agent::of_adapter(&lease.agent.as_ref()?.adapter)
}
