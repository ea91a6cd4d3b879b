//! Checks of a lease's life, from reuse to its end.

use std::fmt::Debug;

use anyhow::{Result, ensure};
use host_sandbox::words::now_ms;
use host_sandbox::{
    Command, Console, Disposal, Ending, Environment, ErrorKind, Lease, LeaseRequest, LeaseState,
    Status,
};
use serde_json::json;

use crate::check::{Check, check};
use crate::fixture::{
    Fixture, beside, read_until, refused, request, same, same_bytes, sh_in, wait_for,
};
use crate::isolation::{closed_network, token_is_hidden};

pub fn checks() -> Vec<Check> {
    vec![
        check!("a reusable lease keeps its files, and is one agent's alone", reuse),
        check!("cancelling active work stops it, with a receipt", cancel).needs("receipts"),
        check!("cancelling one run spares another on the same lease", holders).needs("receipts"),
        check!("a late call can't touch a successor with the same id", successor).needs("receipts"),
        check!("emptying the workspace doesn't lose the lease", emptied),
        check!("a requested expiry is returned and enforced", expiry).needs("expiry"),
        check!(
            "a sandbox without internet access runs commands but can't reach the bridge",
            closed_network
        )
        .needs("closed-network"),
        check!("the register lists the lease and its owner", listed).needs("register"),
        check!("the token is in no log, result or environment", token_is_hidden),
        check!("a destroyed sandbox stays destroyed", destroyed)
            .doctor("look for it with `host-harness lease list`"),
    ]
}

fn reusing(fixture: &Fixture) -> Result<Environment> {
    fixture.environment(json!({ "reuseLease": true, "keepAlive": true }))
}

async fn for_agent(fixture: &Fixture, environment: &Environment, agent: &str) -> Result<Lease> {
    let request = LeaseRequest { agent_id: Some(agent.into()), ..request() };
    Ok(fixture.adopt(environment, environment.acquire(&request).await?).lease)
}

fn lost<T: Debug>(result: host_sandbox::Result<T>) -> Result<()> {
    refused(result, ErrorKind::LeaseLost, "lease lost")
}

async fn reuse(fixture: &Fixture) -> Result<()> {
    let environment = &reusing(fixture)?;
    let lease = for_agent(fixture, environment, "first").await?;
    sh_in(environment, &lease, "echo mine > note").await?;
    let expected = if fixture.can("receipts") { Ending::Stopped } else { Ending::Kept };
    same(environment.finish(&lease, Disposal::Release).await?, expected)?;
    let resumed = fixture.resume(environment, &lease).await?;
    same(&resumed.id, &lease.id)?;
    same_bytes(sh_in(environment, &resumed, "cat note").await?, "mine\n")?;
    let other = for_agent(fixture, environment, "second").await?;
    sh_in(environment, &other, "test ! -e note").await.map(drop)
}

async fn cancel(fixture: &Fixture) -> Result<()> {
    let environment = &reusing(fixture)?;
    let lease = &for_agent(fixture, environment, "cancelled").await?;
    sh_in(environment, lease, "nohup sleep 600 > /dev/null 2>&1 & echo $! > child.id").await?;
    let (console, mut peer) = Console::with_input("");
    let operator = async {
        read_until(&mut peer, b"working").await?;
        same(environment.finish(lease, Disposal::Cancel).await?, Ending::Stopped)
    };
    let status = beside(
        environment.execute(lease, &Command::shell("echo working; exec sleep 600"), console),
        operator,
    )
    .await?;
    ensure!(matches!(status, Status::Signalled(_)), "the running command's status was {status:?}");
    sh_in(environment, lease, "test ! -e /proc/$(cat child.id)").await.map(drop)
}

async fn holders(fixture: &Fixture) -> Result<()> {
    let environment = &reusing(fixture)?;
    let first = &for_agent(fixture, environment, "shared").await?;
    let second = &for_agent(fixture, environment, "shared").await?;
    same(&second.id, &first.id)?;
    let command = &Command::shell(format!("echo working; {}", wait_for("go")));
    let (console, mut first_peer) = Console::with_input("");
    let (other_console, mut second_peer) = Console::with_input("");
    let cancel = async {
        read_until(&mut first_peer, b"working").await?;
        read_until(&mut second_peer, b"working").await?;
        same(environment.finish(first, Disposal::Cancel).await?, Ending::Stopped)
    };
    let cancelled = async {
        let status = beside(environment.execute(first, command, console), cancel).await?;
        ensure!(
            matches!(status, Status::Signalled(_)),
            "the cancelled run's status was {status:?}"
        );
        sh_in(environment, second, "touch go").await.map(drop)
    };
    let spared = beside(environment.execute(second, command, other_console), cancelled).await?;
    ensure!(spared == Status::Exited(0), "the other run's status was {spared:?}");
    Ok(())
}

async fn successor(fixture: &Fixture) -> Result<()> {
    let environment = &reusing(fixture)?;
    let old = for_agent(fixture, environment, "succeeded").await?;
    same(environment.destroy(&old).await?, Ending::Destroyed)?;
    let new = for_agent(fixture, environment, "succeeded").await?;
    same(&new.id, &old.id)?;
    lost(environment.output(&old, &Command::new(["touch", "late"]), b"").await)?;
    same(environment.finish(&old, Disposal::Cancel).await?, Ending::Destroyed)?;
    same(environment.destroy(&old).await?, Ending::Destroyed)?;
    sh_in(environment, &new, "test ! -e late").await.map(drop)
}

async fn emptied(fixture: &Fixture) -> Result<()> {
    let (environment, lease) = fixture.sandbox()?;
    fixture.sh("find . -mindepth 1 -maxdepth 1 -exec rm -rf {} +").await?;
    same(&fixture.resume(environment, lease).await?.id, &lease.id)
}

async fn expiry(fixture: &Fixture) -> Result<()> {
    let environment = &fixture.environment(json!({ "keepAlive": true }))?;
    // A cold start may take longer than the lease was to last, so each try asks for more.
    for seconds in [3, 15, 90] {
        let expires_at = Some(now_ms() + seconds * 1000);
        let grant = match environment.acquire(&LeaseRequest { expires_at, ..request() }).await {
            Err(_) if Some(now_ms()) > expires_at && seconds < 90 => continue,
            grant => fixture.adopt(environment, grant?),
        };
        same(grant.expires_at, expires_at)?;
        // It is either ended or lost, whichever news comes first.
        match environment.output(&grant.lease, &Command::new(["sleep", "600"]), b"").await {
            Ok(output) => ensure!(
                matches!(output.status, Status::Signalled(_)),
                "the command's status was {:?}",
                output.status
            ),
            failed => lost(failed)?,
        }
        lost(environment.resume(&grant.lease, &request()).await)?;
        break;
    }
    Ok(())
}

async fn listed(fixture: &Fixture) -> Result<()> {
    let (environment, lease) = fixture.sandbox()?;
    let mut page = environment.list(None, 100, false).await?;
    while page.next.is_some() && !page.leases.iter().any(|entry| entry.lease.id == lease.id) {
        page = environment.list(page.next.as_deref(), 100, false).await?;
    }
    let entry = page.leases.into_iter().find(|entry| entry.lease.id == lease.id);
    same(
        entry.map(|entry| (entry.state, entry.held_until().is_some(), entry.owner.run_id)),
        Some((LeaseState::Running, true, Some("conformance".into()))),
    )
}

async fn destroyed(fixture: &Fixture) -> Result<()> {
    let (environment, lease) = fixture.sandbox()?;
    let expected = if fixture.can("receipts") { Ending::Destroyed } else { Ending::Unconfirmed };
    same(environment.finish(lease, Disposal::Release).await?, expected)?;
    lost(environment.output(lease, &Command::new(["true"]), b"").await)?;
    lost(environment.resume(lease, &request()).await)?;
    same(environment.destroy(lease).await?, expected)
}
