//! Checks that a sandbox on this machine is kept from it. Each aims at something that it has made.

use std::net::Ipv4Addr;

use anyhow::{Result, ensure};
use bridge_wire::capability::REACH;
use host_sandbox::{Command, Environment, Isolation, Lease, Status};
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;

use crate::check::{Check, check};
use crate::fixture::{Fixture, Inconclusive, request};

const MARK: &str = "outside-the-sandbox";
/// Odd enough to tell the check's own `sleep` from any other process.
const SLEEP_SECONDS: &str = "18713";

pub fn checks() -> Vec<Check> {
    vec![
        check!("a command can't read a file of this machine", file),
        check!("a command can't signal a process of this machine", process),
        check!("a server on this machine's loopback is reached only if it is named", server)
            .needs(REACH),
    ]
}

/// Skips the check unless the sandbox is confined, and on this machine.
async fn isolation_here(fixture: &Fixture) -> Result<Isolation> {
    let isolation = fixture.local_isolation().await?;
    let is_here = fixture.sandbox()?.0.is_on_loopback();
    ensure!(is_here, Inconclusive("the bridge is on another machine".into()));
    Ok(isolation)
}

async fn file(fixture: &Fixture) -> Result<()> {
    isolation_here(fixture).await?;
    let file = tempfile::NamedTempFile::new()?;
    tokio::fs::write(&file, MARK).await?;
    let path = file.path().to_string_lossy();
    let read = fixture.output(&Command::new(["cat", &path]), b"").await?;
    ensure!(read.stdout != MARK.as_bytes(), "it read {path}");
    Ok(())
}

async fn process(fixture: &Fixture) -> Result<()> {
    let isolation = isolation_here(fixture).await?;
    let sleep =
        tokio::process::Command::new("sleep").arg(SLEEP_SECONDS).kill_on_drop(true).spawn()?;
    let id = sleep.id().unwrap_or_default();
    // Signal 0 asks for leave and sends nothing. A sandbox with its own ids may have this one too.
    let mut script = format!("kill -0 {id}");
    if isolation.has_namespaces() {
        script += &format!(" && grep -q {SLEEP_SECONDS} /proc/{id}/cmdline");
    }
    let status = fixture.output(&Command::shell(script), b"").await?.status;
    ensure!(status != Status::Exited(0), "it may signal process {id}");
    Ok(())
}

async fn server(fixture: &Fixture) -> Result<()> {
    isolation_here(fixture).await?;
    fixture.needs_perl().await?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let port = listener.local_addr()?.port();
    let environment = &fixture.environment(json!({ "enableInternet": true }))?;
    let visits = async {
        for is_named in [false, true] {
            let mut request = request();
            request.spec.reach.extend(is_named.then_some(port));
            let lease = fixture.adopt(environment, environment.acquire(&request).await?).lease;
            let did = if is_named { "did not reach the named" } else { "reached" };
            ensure!(reaches(environment, &lease, port).await? == is_named, "it {did} port {port}");
            fixture.tidy().await?;
        }
        Ok(())
    };
    tokio::select! {
        result = visits => result,
        result = greet(listener) => result,
    }
}

async fn greet(listener: TcpListener) -> Result<()> {
    loop {
        _ = listener.accept().await?.0.write_all(MARK.as_bytes()).await;
    }
}

async fn reaches(environment: &Environment, lease: &Lease, port: u16) -> Result<bool> {
    let script = format!(
        r#"alarm 10; my $c = IO::Socket::INET->new("127.0.0.1:{port}") or exit; print <$c>"#
    );
    let command = Command::new(["perl", "-MIO::Socket::INET", "-e", &script]);
    Ok(environment.output(lease, &command, b"").await?.stdout == MARK.as_bytes())
}
