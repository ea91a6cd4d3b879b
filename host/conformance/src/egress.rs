//! Checks of allowed hosts and protected variables. No request that they make leaves the bridge.

use anyhow::{Result, ensure};
use bridge_wire::capability::EGRESS;
use host_sandbox::{Command, Environment, Lease};
use serde_json::json;

use crate::check::{Check, check};
use crate::fixture::{Fixture, Inconclusive, same, succeeded};

/// Names under `.invalid` belong to nobody.
const HOST: &str = "conformance.invalid";
const VALUE: &str = "conformance-value-that-stays-outside";

pub fn checks() -> Vec<Check> {
    vec![
        check!("a host that is not allowed is blocked, named and counted", blocked).needs(EGRESS),
        check!("a protected variable's value stays outside the sandbox", protected).needs(EGRESS),
        check!("an open network can be closed while its sandbox runs", closed_later).needs(EGRESS),
    ]
}

/// The output of a script that is given the variable `CONFORMANCE_KEY`, as the host gives it.
async fn sh(environment: &Environment, lease: &Lease, script: &str) -> Result<String> {
    let env = vec![("CONFORMANCE_KEY".to_owned(), VALUE.to_owned())];
    let command = Command { env, ..Command::shell(script) };
    let output = succeeded(environment.output(lease, &command, b"").await?)?;
    Ok(String::from_utf8_lossy(&output).into_owned())
}

/// Demands that a request is refused, in words that say how to allow its host.
async fn is_refused(
    environment: &Environment,
    lease: &Lease,
    scheme: &str,
    host: &str,
) -> Result<()> {
    let curl = format!("curl -q -sS -m 60 {scheme}://{host}/");
    let said = sh(
        environment,
        lease,
        &format!("command -v curl > /dev/null || exit 0; {curl} 2>&1; echo"),
    )
    .await?;
    ensure!(!said.is_empty(), Inconclusive("the sandbox has no curl".into()));
    ensure!(said.contains(&format!("--allow {host}")), "`{curl}` printed {said:?}, with no fix");
    Ok(())
}

async fn blocked(fixture: &Fixture) -> Result<()> {
    let changes = json!({ "enableInternet": true, "allowedHosts": [HOST] });
    let (environment, lease) = &fixture.open(changes).await?;
    let other = format!("other.{HOST}");
    // To read the second refusal, curl must trust the sandbox's authority.
    for scheme in ["http", "https"] {
        is_refused(environment, lease, scheme, &other).await?;
    }
    let traffic = environment.change_network(lease, &[format!("new.{HOST}")], true).await?;
    same(traffic.allowed_hosts, vec![format!("new.{HOST}")])?;
    let counts = traffic.asked.iter().filter(|it| it.host == other);
    same(
        counts.map(|it| (it.port, it.allowed, it.blocked)).collect(),
        vec![(80, 0, 1), (443, 0, 1)],
    )?;
    is_refused(environment, lease, "https", HOST).await
}

async fn closed_later(fixture: &Fixture) -> Result<()> {
    fixture.needs_own_network().await?;
    let (environment, lease) = &fixture.open(json!({ "enableInternet": true })).await?;
    same(environment.traffic(lease).await?.allowed_hosts, vec!["*".into()])?;
    same(environment.change_network(lease, &[], true).await?.allowed_hosts, Vec::new())?;
    is_refused(environment, lease, "http", HOST).await
}

async fn protected(fixture: &Fixture) -> Result<()> {
    let changes = json!({ "enableInternet": true, "protectedVariables": [format!("CONFORMANCE_KEY={HOST}")] });
    let (environment, lease) = &fixture.open(changes).await?;
    let script = "env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2> /dev/null; true";
    let seen = sh(environment, lease, script).await?;
    ensure!(!seen.contains(VALUE), "a command can see it");
    ensure!(seen.contains("CONFORMANCE_KEY=evermore_placeholder_"), "a command has no placeholder");
    let details = environment.show(&lease.id).await?;
    ensure!(!format!("{details:?} {lease:?}").contains(VALUE), "the lease shows it");
    Ok(())
}
