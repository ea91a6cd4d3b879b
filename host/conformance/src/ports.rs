//! Checks of connections to a sandbox's ports, of preview URLs, and of the way in for the host's Runner.

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bridge_wire::{BRIDGE_HEADER, capability, runner};
use host_sandbox::{Command, Console, ErrorKind, Event, Ingress, Status};
use reqwest::{Certificate, Client, RequestBuilder, Response, redirect};
use serde_json::json;
use url::Url;

use crate::check::{Check, check};
use crate::fixture::{
    Fixture, Inconclusive, beside, noise, read_until, refused, same, same_bytes, sh_in,
};

const VISIT_LIMIT: Duration = Duration::from_secs(20);
const WILDCARD_FIX: &str = "give *.previewHostname a proxied DNS record, a certificate and a route \
                            to the Worker, as docs/deploy.md describes";
/// For [`with_server`].
const ANSWER: &str =
    r#"1 while <$c> =~ /\S/; print $c "HTTP/1.1 200 OK\r\ncontent-length: 6\r\n\r\ninside""#;

pub fn checks() -> Vec<Check> {
    vec![
        check!("preview host names lead to the bridge", wildcard)
            .needs(capability::PREVIEWS)
            .doctor(WILDCARD_FIX),
        check!("a connection to a port is exact, and can be half closed", connection)
            .needs(capability::PORTS),
        check!("a port that nothing listens on is refused, as is the runner's", refusals)
            .needs(capability::PORTS),
        check!("a preview's URL leads to its port until it is revoked", preview)
            .needs(capability::PREVIEWS),
        check!("the secret of the host's Runner opens its port, and no other does", ingress)
            .needs(capability::INGRESS),
        check!("two leases can serve one port", one_port),
    ]
}

async fn wildcard(fixture: &Fixture) -> Result<()> {
    let url = sample_url(fixture).await?;
    let host = url.host_str().and_then(|host| host.split_once('.')).unwrap_or_default().1;
    let reply = visit(&url).await.with_context(|| format!("*.{host} can't be reached"))?;
    let is_ours = reply.headers().contains_key(BRIDGE_HEADER);
    ensure!(is_ours, "what answers at *.{host}, with {}, is not the bridge", reply.status());
    fixture.remark.set(format!("*.{host}"));
    Ok(())
}

async fn connection(fixture: &Fixture) -> Result<()> {
    let (environment, lease) = fixture.sandbox()?;
    let sent = noise(1 << 20);
    // It can answer only once the input has ended.
    with_server(fixture, "local $/; my $all = <$c>; print $c $all", async |port| {
        let (console, mut peer) = Console::with_input(sent.clone());
        let mut received = Vec::new();
        let collect = async {
            while let Some(Event::Output(_, bytes)) = peer.events.recv().await {
                received.extend_from_slice(&bytes);
            }
        };
        tokio::join!(environment.connect(lease, port, console), collect).0?;
        same_bytes(received, &sent)
    })
    .await
}

async fn refusals(fixture: &Fixture) -> Result<()> {
    let (environment, lease) = fixture.sandbox()?;
    let (console, _peer) = Console::with_input("");
    let reached = environment.connect(lease, runner::PORT, console).await;
    refused(reached, ErrorKind::InvalidRequest, "runner")?;
    let mut closed = 0;
    with_server(fixture, "", async |port| {
        closed = port;
        let (console, _peer) = Console::with_input("");
        Ok(environment.connect(lease, port, console).await?)
    })
    .await?;
    let (console, _peer) = Console::with_input("");
    let code = environment.connect(lease, closed, console).await.map_err(|error| error.code);
    same(code, Err("not_listening".into()))
}

async fn one_port(fixture: &Fixture) -> Result<()> {
    fixture.needs_own_network().await?;
    let (environment, lease) = fixture.sandbox()?;
    let (other, its_lease) = &fixture.open(json!({})).await?;
    with_server(fixture, "", async |port| {
        let listen = format!(
            r#"perl -MIO::Socket::INET -e 'IO::Socket::INET->new(LocalAddr => "127.0.0.1:{port}", Listen => 1) or die $!'"#
        );
        sh_in(other, its_lease, &listen).await?;
        let (console, _peer) = Console::with_input("");
        Ok(environment.connect(lease, port, console).await?)
    })
    .await
}

async fn preview(fixture: &Fixture) -> Result<()> {
    let (environment, lease) = fixture.sandbox()?;
    sample_url(fixture).await?;
    with_server(fixture, ANSWER, async |port| {
        let url = environment.expose(lease, port, None).await?.url;
        same(&environment.expose(lease, port, Some(600_000)).await?.url, &url)?;
        let url = url.parse()?;
        same_bytes(visit(&url).await?.bytes().await?, "inside")?;
        environment.revoke(lease, port).await?;
        same(visit(&url).await?.status().as_u16(), 404)
    })
    .await
}

async fn ingress(fixture: &Fixture) -> Result<()> {
    let (environment, lease) = fixture.sandbox()?;
    let client = Client::builder().no_proxy().timeout(VISIT_LIMIT);
    let (scheme, client) = match environment.ingress_certificate().await {
        Ok(None) => ("https:", client),
        Ok(Some(own)) => {
            ("https:", client.add_root_certificate(Certificate::from_pem(own.pem.as_bytes())?))
        }
        // No host could dial it, as under `wrangler dev`. All but TLS can still be checked.
        Err(error) if error.code == "no_tls" => ("http:", client),
        Err(error) => return Err(Inconclusive(error.message).into()),
    };
    let client = client.build()?;
    with_server(fixture, ANSWER, async |port| {
        let Ingress { origin, headers } = environment.open_ingress(lease, port).await?;
        let url = origin.replacen("wss:", scheme, 1) + "/api/runner/v1/connect/check";
        let ask = |port_asked: u16| {
            let add = |request: RequestBuilder, (name, value): &(String, String)| {
                request
                    .header(name, value.replace(&format!(":{port}:"), &format!(":{port_asked}:")))
            };
            headers.iter().fold(client.get(&url), add).send()
        };
        same(ask(runner::PORT).await?.status().as_u16(), 403)?;
        same_bytes(ask(port).await?.bytes().await?, "inside")
    })
    .await
}

/// Skips the check if the config has no host name for previews.
async fn sample_url(fixture: &Fixture) -> Result<Url> {
    match fixture.environment(json!({}))?.sample_url().await {
        Err(error) if error.code == "no_preview_hostname" => {
            Err(Inconclusive("the config has no previewHostname".into()).into())
        }
        url => Ok(url?.parse()?),
    }
}

/// Asks as a browser does, for which every name under `localhost` is this machine.
async fn visit(url: &Url) -> Result<Response> {
    let mut client = Client::builder().redirect(redirect::Policy::none()).timeout(VISIT_LIMIT);
    if let Some(host) = url.host_str().filter(|host| host.ends_with(".localhost")) {
        client = client.no_proxy().resolve(host, (Ipv4Addr::LOCALHOST, 0).into());
    }
    Ok(client.build()?.get(url.clone()).send().await.map_err(reqwest::Error::without_url)?)
}

/// Runs `client` beside a server that takes one connection, `$c`, and runs the Perl `answer`.
async fn with_server(
    fixture: &Fixture,
    answer: &str,
    client: impl AsyncFnOnce(u16) -> Result<()>,
) -> Result<()> {
    let (environment, lease) = fixture.sandbox()?;
    fixture.needs_perl().await?;
    let script = format!(
        r#"$| = 1; my $s = IO::Socket::INET->new(LocalAddr => "127.0.0.1", Listen => 1) or die $!;
        print $s->sockport, "\n"; my $c = $s->accept; {answer}"#
    );
    let command = Command::new(["perl", "-MIO::Socket::INET", "-e", &script]);
    let (console, mut peer) = Console::with_input("");
    let host = async {
        let port = String::from_utf8(read_until(&mut peer, b"\n").await?)?;
        client(port.trim().parse()?).await
    };
    same(beside(environment.execute(lease, &command, console), host).await?, Status::Exited(0))
}
