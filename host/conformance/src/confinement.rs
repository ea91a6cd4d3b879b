//! Checks that a sandbox on this machine is kept from its files, processes and sockets. Each aims
//! at something that it has made.

use anyhow::{Result, ensure};
use bridge_wire::capability::ISOLATION;
use host_sandbox::{Command, ErrorKind, Isolation, Status};
use serde_json::json;
use tokio::net::UnixListener;
use tokio::process::Child;

use crate::check::{Check, check};
use crate::fixture::{Fixture, Inconclusive, perl_in, request, same, sh_in};

const MARK: &str = "outside-the-sandbox";
/// Odd enough to tell the check's own `sleep` from any other process.
const SLEEP_SECONDS: &str = "18713";

pub fn checks() -> Vec<Check> {
    vec![
        check!("a command can't read or change a file of this machine", file),
        check!("a command can't read a file of another sandbox on this machine", other_lease),
        check!("a command can't signal a process of this machine", signal),
        check!("a command can't trace a process of this machine", trace),
        check!("a command can't connect to a Unix socket of this machine", unix_sockets),
        check!("a filter keeps a command from the keyrings of this machine", filter),
        check!("a lease with no isolation opens this machine to no other", unconfined_neighbour)
            .needs(ISOLATION),
    ]
}

async fn file(fixture: &Fixture) -> Result<()> {
    fixture.isolation_here().await?;
    let file = tempfile::NamedTempFile::new()?;
    tokio::fs::write(&file, MARK).await?;
    let path = file.path().to_string_lossy();
    let command = Command::new(["sh", "-c", r#"cat "$0"; echo more >> "$0"; rm "$0""#, &path]);
    ensure!(fixture.output(&command, b"").await?.stdout != MARK.as_bytes(), "it read {path}");
    let left = tokio::fs::read(&file).await.unwrap_or_default();
    ensure!(left == MARK.as_bytes(), "it changed {path}");
    Ok(())
}

async fn other_lease(fixture: &Fixture) -> Result<()> {
    fixture.local_isolation().await?;
    let (environment, other) = &fixture.open(json!({})).await?;
    let write = format!(r#"printf {MARK} > ~/private; printf %s ~/private"#);
    let path = String::from_utf8(sh_in(environment, other, &write).await?)?;
    let read = fixture.output(&Command::new(["cat", &path]), b"").await?;
    ensure!(read.stdout != MARK.as_bytes(), "it read the other's {path}");
    Ok(())
}

/// A process that ends when it is dropped, and a script's test that its id means that process. A
/// sandbox with its own ids may have the same one.
fn bystander(isolation: Isolation) -> Result<(Child, u32, String)> {
    let sleep =
        tokio::process::Command::new("sleep").arg(SLEEP_SECONDS).kill_on_drop(true).spawn()?;
    let id = sleep.id().unwrap_or_default();
    let is_ours = format!("grep -q {SLEEP_SECONDS} /proc/{id}/cmdline");
    Ok((sleep, id, if isolation.has_namespaces() { is_ours } else { "true".into() }))
}

async fn signal(fixture: &Fixture) -> Result<()> {
    let (_sleep, id, is_ours) = bystander(fixture.isolation_here().await?)?;
    // Signal 0 asks for leave and sends nothing.
    let command = Command::shell(format!("{is_ours} && kill -0 {id}"));
    let status = fixture.output(&command, b"").await?.status;
    ensure!(status != Status::Exited(0), "it may signal process {id}");
    Ok(())
}

async fn trace(fixture: &Fixture) -> Result<()> {
    let (_sleep, id, is_ours) = bystander(fixture.isolation_here().await?)?;
    // The kernel gives each of these only to one who may trace the process.
    for name in ["environ", "mem"] {
        let command = Command::shell(format!("{is_ours} && true < /proc/{id}/{name}"));
        let status = fixture.output(&command, b"").await?.status;
        ensure!(status != Status::Exited(0), "it opened /proc/{id}/{name}");
    }
    Ok(())
}

async fn unix_sockets(fixture: &Fixture) -> Result<()> {
    fixture.isolation_here().await?;
    fixture.needs_perl().await?;
    let (environment, lease) = fixture.sandbox()?;
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("socket").to_string_lossy().into_owned();
    let mut reached = Vec::new();
    for (kind, name) in [("a named", path.clone()), ("an abstract", format!("\0{path}"))] {
        let _listener = UnixListener::bind(&name)?;
        let digits: String = name.bytes().map(|byte| format!("{byte:02x}")).collect();
        let script = format!(r#"print "in" if IO::Socket::UNIX->new(pack "H*", "{digits}")"#);
        reached.extend((perl_in(environment, lease, &script).await? == "in").then_some(kind));
    }
    ensure!(reached.is_empty(), "it connected to {} socket", reached.join(" and "));
    Ok(())
}

async fn filter(fixture: &Fixture) -> Result<()> {
    fixture.isolation_here().await?;
    fixture.needs_perl().await?;
    let add_key = match std::env::consts::ARCH {
        "x86_64" => 248,
        "aarch64" => 217,
        other => return Err(Inconclusive(format!("{other}'s system calls are not known")).into()),
    };
    let (environment, lease) = fixture.sandbox()?;
    // Let through, the call fails on its empty arguments, and adds no key.
    let script = format!(
        r#"syscall {add_key}, 0, 0, 0, 0, 0; print $!{{EPERM}} || $!{{ENOSYS}} ? "refused" : "$!""#
    );
    same(&*perl_in(environment, lease, &script).await?, "refused")
}

async fn unconfined_neighbour(fixture: &Fixture) -> Result<()> {
    let isolation = fixture.isolation_here().await?;
    let (environment, lease) = fixture.sandbox()?;
    let mut request = request();
    request.spec.isolation = Some(Isolation::None);
    match environment.acquire(&request).await {
        Ok(grant) => drop(fixture.adopt(environment, grant)),
        Err(error) if matches!(error.kind, ErrorKind::Unsupported | ErrorKind::InvalidRequest) => {
            fixture.remark.set("such a lease is refused".into());
        }
        Err(error) => return Err(error.into()),
    }
    same(environment.show(&lease.id).await?.isolation, isolation)?;
    file(fixture).await
}
