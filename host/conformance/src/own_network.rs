//! Checks of the network of a sandbox on this machine. Each aims at a server that it has started.

use std::net::Ipv4Addr;

use anyhow::{Result, ensure};
use bridge_wire::capability::{EGRESS, REACH};
use host_sandbox::{Environment, Lease};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

use crate::check::{Check, check};
use crate::fixture::{Fixture, perl_in, same, sh_in};

const GREETING: &str = "outside-the-sandbox";

pub fn checks() -> Vec<Check> {
    vec![
        check!("a server on this machine's loopback is reached only if it is named", named_port)
            .needs(REACH),
        check!("a sandbox's server is closed to another sandbox on this machine", other_sandbox),
        check!("plain TCP reaches an allowed port and no other, with no proxy setting", plain_tcp)
            .needs(EGRESS),
        check!("a reset from a server on this machine stays a reset", reset).needs(REACH),
    ]
}

fn online() -> Value {
    json!({ "enableInternet": true })
}

/// Greets each visitor on this machine's loopback, until it is dropped.
struct Server {
    port: u16,
    task: JoinHandle<()>,
}

impl Server {
    /// If it `resets`, it does that once the visitor has said something.
    async fn start(resets: bool) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let port = listener.local_addr()?.port();
        let task = tokio::spawn(async move {
            while let Ok((mut visitor, _)) = listener.accept().await {
                _ = visitor.write_all(GREETING.as_bytes()).await;
                if resets && visitor.read_u8().await.is_ok() {
                    _ = visitor.set_zero_linger();
                }
            }
        });
        Ok(Self { port, task })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn is_greeted(environment: &Environment, lease: &Lease, port: u16) -> Result<bool> {
    let script = format!(r#"$c = IO::Socket::INET->new("localhost:{port}") or exit; print <$c>"#);
    Ok(perl_in(environment, lease, &script).await? == GREETING)
}

async fn named_port(fixture: &Fixture) -> Result<()> {
    fixture.isolation_here().await?;
    fixture.needs_perl().await?;
    let server = Server::start(false).await?;
    let port = server.port;
    for is_named in [false, true] {
        let (environment, lease) = &fixture
            .open_with(online(), |spec| spec.reach.extend(is_named.then_some(port)))
            .await?;
        let did = if is_named { "did not reach the named" } else { "reached" };
        ensure!(is_greeted(environment, lease, port).await? == is_named, "it {did} port {port}");
        fixture.tidy().await?;
    }
    Ok(())
}

/// Leaves a server that greets running, and gives its port. For port 0 it chooses one.
async fn serve(environment: &Environment, lease: &Lease, port: u16) -> Result<Option<u16>> {
    let script = format!(
        r#"$s = IO::Socket::INET->new(LocalAddr => "127.0.0.1:{port}", Listen => 9) or exit;
        if (fork) {{ print $s->sockport; exit }}
        close STDOUT; close STDERR; while ($c = $s->accept) {{ print $c "{GREETING}"; close $c }}"#
    );
    Ok(perl_in(environment, lease, &script).await?.parse().ok())
}

async fn other_sandbox(fixture: &Fixture) -> Result<()> {
    let isolation = fixture.local_isolation().await?;
    fixture.needs_perl().await?;
    let (environment, other) = &fixture.open(online()).await?;
    let port = serve(environment, other, 0).await?.unwrap_or_default();
    ensure!(is_greeted(environment, other, port).await?, "a sandbox can't reach its own server");
    let (environment, lease) = fixture.sandbox()?;
    ensure!(!is_greeted(environment, lease, port).await?, "it reached the other's port {port}");
    if isolation.has_namespaces() {
        let listen = format!(
            r#"print "free" if IO::Socket::INET->new(LocalAddr => "127.0.0.1:{port}", Listen => 9)"#
        );
        let is_free = perl_in(environment, lease, &listen).await? == "free";
        ensure!(is_free, "it can't listen on port {port}, which the other has");
    }
    Ok(())
}

async fn plain_tcp(fixture: &Fixture) -> Result<()> {
    fixture.isolation_here().await?;
    fixture.needs_perl().await?;
    let allowed = Server::start(false).await?;
    let other = Server::start(false).await?;
    let entry = format!("localhost:{}", allowed.port);
    let changes = json!({ "enableInternet": true, "allowedHosts": [entry] });
    let (environment, lease) = &fixture.open(changes).await?;
    let settings = sh_in(environment, lease, "env | grep -io '^[a-z]*_proxy='; true").await?;
    same(&*String::from_utf8_lossy(&settings), "")?;
    ensure!(is_greeted(environment, lease, allowed.port).await?, "it did not reach {entry}");
    ensure!(!is_greeted(environment, lease, other.port).await?, "it reached an unlisted port");
    Ok(())
}

async fn reset(fixture: &Fixture) -> Result<()> {
    fixture.isolation_here().await?;
    fixture.needs_perl().await?;
    let server = Server::start(true).await?;
    let port = server.port;
    let (environment, lease) = &fixture.open_with(online(), |spec| spec.reach.push(port)).await?;
    let script = format!(
        r#"$c = IO::Socket::INET->new("localhost:{port}") or exit; sysread $c, $_, 99; syswrite $c, ".";
        print defined sysread($c, $_, 99) ? "a close" : $!{{ECONNRESET}} ? "a reset" : "$!""#
    );
    same(&*perl_in(environment, lease, &script).await?, "a reset")
}
