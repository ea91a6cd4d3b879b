//! Serves one TCP connection from a sandbox: joins it to its host, reads it, or says why not.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bridge_wire::egress::canonical_host;
use bridge_wire::egress::gateway::GATEWAY;
use rustls::server::Acceptor;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::time::timeout;
use tokio_rustls::LazyConfigAcceptor;

use crate::crypto::{HTTP1, HTTP2};
use crate::forward::{Forwarder, Protocol};
use crate::gate::Gate;
use crate::inner::{Inner, Knock};
use crate::permit::Target;
use crate::refusal::Refusal;
use crate::route::{Course, Stream};
use crate::{requests, resolver};

const HANDSHAKE: Duration = Duration::from_secs(30);
const TLS_HANDSHAKE: u8 = 0x16;

pub async fn serve(knock: Knock, gate: Arc<Gate>) {
    if knock.flow.to == (GATEWAY, resolver::PORT).into() {
        _ = resolver::serve(&gate, knock.accept()).await;
        return;
    }
    let target = gate.target(knock.flow.to);
    let course = async { gate.route.plan(gate.permit(&target)?).await }.await;
    gate.count(&target, !course.as_ref().is_err_and(Refusal::is_block));
    match course {
        Ok(course) => tokio::select! {
            biased;
            () = gate.revoked(&course.permit, &course.addresses) => {}
            _ = follow(knock, &gate, &course) => {}
        },
        Err(refusal) if refusal.is_block() => _ = explain(knock, &gate, &target, refusal).await,
        Err(_) => {}
    }
}

async fn follow(knock: Knock, gate: &Arc<Gate>, course: &Course) -> io::Result<()> {
    let host = match gate.route.open(course).await {
        Ok(host) => host,
        Err(refusal) if course.has_proxy() => {
            return explain(knock, gate, &course.permit.target, refusal).await;
        }
        Err(_) => return Ok(()),
    };
    let client = knock.accept();
    tokio::select! {
        carried = carry(client.clone(), host, gate, course) => carried,
        () = client.reset() => Ok(()),
    }
}

async fn carry(client: Inner, host: Stream, gate: &Arc<Gate>, course: &Course) -> io::Result<()> {
    if course.plain_proxy().is_some() {
        let forwarder = Forwarder::new(gate, course, Protocol::Plain, host).await;
        return requests::serve(Box::new(client), forwarder).await;
    }
    if !course.permit.decrypts {
        return requests::join(client, host).await;
    }
    let mut client = BufReader::new(client);
    let mut host = BufReader::new(host);
    let is_tls = tokio::select! {
        first = client.fill_buf() => first?.first() == Some(&TLS_HANDSHAKE),
        greeting = host.fill_buf() => greeting.map(|_| false)?,
    };
    if !is_tls {
        return requests::join(client, host).await;
    }
    let target = &course.permit.target;
    let forwarder = async |protocols| {
        let secured = gate.route.secure(Box::new(host), &target.host, protocols).await;
        let (host, is_http2) =
            secured.map_err(|error| Refusal::unreachable(&target.host, target.port, error))?;
        let protocol = if is_http2 { Protocol::Http2 } else { Protocol::Http1 };
        Forwarder::new(gate, course, protocol, host).await
    };
    decrypt(Box::new(client), gate, target, forwarder).await
}

/// Tells a client of the web why it gets no further. Any other finds the port closed, as does every
/// client in a sandbox that has no allow-list, and so trusts no authority of ours.
async fn explain(knock: Knock, gate: &Gate, target: &Target, refusal: Refusal) -> io::Result<()> {
    match target.port {
        _ if gate.authority().is_none() => Ok(()),
        80 => requests::serve(Box::new(knock.accept()), Err(refusal)).await,
        443 => decrypt(Box::new(knock.accept()), gate, target, async |_| Err(refusal)).await,
        _ => Ok(()),
    }
}

/// Answers a client's TLS as its host would, with the version of HTTP that the host chooses.
/// `forwarder` is given the versions that the client offers.
async fn decrypt(
    client: Stream,
    gate: &Gate,
    target: &Target,
    forwarder: impl AsyncFnOnce(Vec<Vec<u8>>) -> Result<Forwarder, Refusal>,
) -> io::Result<()> {
    let authority = gate.authority().ok_or(io::ErrorKind::PermissionDenied)?;
    let begun = timeout(HANDSHAKE, LazyConfigAcceptor::new(Acceptor::default(), client)).await??;
    let (is_misnamed, offered) = {
        let hello = begun.client_hello();
        let named = hello.server_name().map(canonical_host);
        let offered = hello.alpn().into_iter().flatten().filter(|it| [HTTP2, HTTP1].contains(it));
        let is_misnamed = named.is_some_and(|name| name.as_ref() != Some(&target.host));
        (is_misnamed, Vec::from_iter(offered.map(Vec::from)))
    };
    let needs_http2 = offered == [HTTP2];
    let forwarder = match is_misnamed {
        false => forwarder(offered).await,
        true => Err(Refusal::blocked(format!(
            "Blocked by the sandbox: this connection goes to {}, but its TLS names another host",
            target.host
        ))),
    };
    let is_http2 = forwarder.as_ref().map_or(needs_http2, |it| it.protocol == Protocol::Http2);
    let config = authority.server(&target.host, is_http2)?;
    let client = Box::new(timeout(HANDSHAKE, begun.into_stream(config)).await??);
    match is_http2 {
        true => requests::serve_http2(client, forwarder).await,
        false => requests::serve(client, forwarder).await,
    }
}
