//! Checks of allowed hosts and protected variables. No request that they make leaves the bridge.

use anyhow::{Result, ensure};
use bridge_wire::capability::EGRESS;
use host_sandbox::{Command, Environment, Lease, LeaseRequest};
use serde_json::{Value, json};

use crate::check::{Check, Inconclusive, check};
use crate::fixture::{Fixture, same, succeeded};

/// Names under `.invalid` belong to nobody.
const HOST: &str = "conformance.invalid";
const VALUE: &str = "conformance-value-that-stays-outside";

pub fn checks() -> Vec<Check> {
    vec![
        check!("a host that is not allowed is blocked, named and counted", blocked).needs(EGRESS),
        check!("a protected variable's value stays outside the sandbox", protected).needs(EGRESS),
    ]
}

struct Sandbox(Environment, Lease);

impl Sandbox {
    async fn with(fixture: &Fixture, mut changes: Value) -> Result<Self> {
        changes["enableInternet"] = true.into();
        let environment = fixture.environment(changes)?;
        let grant = fixture.acquire(&environment, &LeaseRequest::for_run("conformance")).await?;
        Ok(Self(environment, grant.lease))
    }

    /// The output of a script that is given the variable `CONFORMANCE_KEY`, as the host gives it.
    async fn sh(&self, script: &str) -> Result<String> {
        let env = vec![("CONFORMANCE_KEY".to_owned(), VALUE.to_owned())];
        let command = Command { env, ..Command::shell(script) };
        let output = succeeded(self.0.output(&self.1, &command, b"").await?)?;
        Ok(String::from_utf8_lossy(&output).into_owned())
    }

    /// Demands that a request is refused, in words that include `naming`.
    async fn is_refused(&self, options: &str, naming: &str) -> Result<()> {
        let script = format!(
            "command -v curl > /dev/null || exit 0; curl -q -sS -m 60 {options} 2>&1; echo"
        );
        let said = self.sh(&script).await?;
        ensure!(!said.is_empty(), Inconclusive("the sandbox has no curl".into()));
        ensure!(said.contains(naming), "`curl {options}` printed {said:?}, without {naming:?}");
        Ok(())
    }
}

async fn blocked(fixture: &Fixture) -> Result<()> {
    let changes = json!({ "allowedHosts": [HOST], "protectedVariables": [] });
    let sandbox = &Sandbox::with(fixture, changes).await?;
    let Sandbox(environment, lease) = sandbox;
    let other = format!("other.{HOST}");
    // To read the second refusal, curl must trust the sandbox's authority.
    for scheme in ["http", "https"] {
        sandbox.is_refused(&format!("{scheme}://{other}/"), &format!("--allow {other}")).await?;
    }
    let traffic = environment.change_network(lease, &[format!("new.{HOST}")], true).await?;
    same(traffic.allowed_hosts, vec![format!("new.{HOST}")])?;
    let counts = traffic.asked.iter().filter(|it| it.host == other);
    same(
        counts.map(|it| (it.port, it.allowed, it.blocked)).collect(),
        vec![(80, 0, 1), (443, 0, 1)],
    )?;
    sandbox.is_refused(&format!("https://{HOST}/"), &format!("--allow {HOST}")).await?;
    fixture.tidy().await
}

async fn protected(fixture: &Fixture) -> Result<()> {
    let changes = json!({ "protectedVariables": [format!("CONFORMANCE_KEY={HOST}")] });
    let sandbox = Sandbox::with(fixture, changes).await?;
    let script = "env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2> /dev/null; true";
    let seen = sandbox.sh(script).await?;
    ensure!(!seen.contains(VALUE), "a command can see it");
    ensure!(seen.contains("CONFORMANCE_KEY=evermore_placeholder_"), "a command has no placeholder");
    let details = sandbox.0.show(&sandbox.1.id).await?;
    ensure!(!format!("{details:?} {:?}", sandbox.1).contains(VALUE), "the lease shows it");
    fixture.tidy().await
}
