//! Serves one connection from a sandbox: its requests, and the tunnel that it may become.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bridge_wire::egress::canonical_host;
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Either, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncBufReadExt, BufReader, copy_bidirectional_with_sizes};
use tokio::sync::Mutex;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use crate::authority::Authority;
use crate::forward::Link;
use crate::gate::{Gate, Target};
use crate::refusal::{Answer, Refusal, hides_refusals};
use crate::route::{Route, Stream};

const LONGEST_HEAD: usize = 64 << 10;
const COPY_BYTES: usize = 128 << 10;
/// How long a connection may wait for its next request.
const IDLE: Duration = Duration::from_secs(300);
const HANDSHAKE: Duration = Duration::from_secs(30);
/// How long a refused body is read, since a client that is cut off while it sends sees no answer.
const DRAIN: Duration = Duration::from_secs(2);
const TLS_HANDSHAKE: u8 = 0x16;

/// How requests arrive.
enum Entrance {
    /// As at any proxy, each naming its own host.
    Proxy,
    Tunnel(Target),
    /// Through a tunnel that leads nowhere, and was accepted only to say why.
    Refused(Refusal),
}

/// What a connection becomes after its last request.
enum Sequel {
    Join(OnUpgrade, Stream),
    Read(OnUpgrade, Target, Option<Refusal>),
}

pub struct Connection {
    gate: Gate,
    authority: Arc<Authority>,
    route: Arc<Route>,
    link: Mutex<Option<Link>>,
    sequel: Mutex<Option<Sequel>>,
}

impl Connection {
    pub fn new(gate: Gate, authority: Arc<Authority>, route: Arc<Route>) -> Self {
        Self { gate, authority, route, link: Mutex::default(), sequel: Mutex::default() }
    }

    /// Ends when either side closes, or its host is no longer allowed.
    pub async fn serve(self, stream: Stream) {
        tokio::select! {
            biased;
            () = self.gate.revoked() => {}
            _ = self.follow(stream) => {}
        }
    }

    async fn follow(&self, mut stream: Stream) -> io::Result<()> {
        let mut entrance = Entrance::Proxy;
        loop {
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(IDLE)
                .max_buf_size(LONGEST_HEAD)
                .auto_date_header(false)
                .preserve_header_case(true)
                .keep_alive(!matches!(entrance, Entrance::Refused(_)))
                .serve_connection(TokioIo::new(stream), service_fn(|it| self.answer(&entrance, it)))
                .with_upgrades()
                .await
                .map_err(io::Error::other)?;
            let sequel = self.sequel.lock().await.take();
            match sequel {
                None => return Ok(()),
                Some(Sequel::Join(client, mut host)) => {
                    let mut client = upgraded(client).await?;
                    copy_bidirectional_with_sizes(&mut client, &mut host, COPY_BYTES, COPY_BYTES)
                        .await?;
                    return Ok(());
                }
                Some(Sequel::Read(client, target, refusal)) => {
                    let entering = self.enter(upgraded(client).await?, target, refusal);
                    (stream, entrance) = timeout(HANDSHAKE, entering).await??;
                }
            }
        }
    }

    /// Answers a tunnel's TLS as its host would. Some clients tunnel plain HTTP too.
    async fn enter(
        &self,
        client: Stream,
        mut target: Target,
        mut refusal: Option<Refusal>,
    ) -> io::Result<(Stream, Entrance)> {
        let mut client = BufReader::new(client);
        target.secure = client.fill_buf().await?.first() == Some(&TLS_HANDSHAKE);
        let mut stream: Stream = Box::new(client);
        if target.secure {
            let tls =
                TlsAcceptor::from(self.authority.server(&target.host)?).accept(stream).await?;
            let name = tls.get_ref().1.server_name();
            if name.is_some_and(|name| canonical_host(name).as_ref() != Some(&target.host)) {
                refusal = Some(Refusal::blocked(format!(
                    "Blocked by the sandbox: this tunnel goes to {}, but its TLS names another host",
                    target.host
                )));
            }
            stream = Box::new(tls);
        }
        Ok((stream, refusal.map_or(Entrance::Tunnel(target), Entrance::Refused)))
    }

    async fn answer(&self, entrance: &Entrance, request: Request<Incoming>) -> io::Result<Answer> {
        let target = match entrance {
            Entrance::Proxy if request.method() == Method::CONNECT => {
                return Ok(self.connect(request).await.unwrap_or_else(Refusal::into_answer));
            }
            Entrance::Proxy => target_of(&request),
            Entrance::Tunnel(_) if request.method() == Method::CONNECT => {
                Err(Refusal::malformed("makes no tunnel inside one that it reads"))
            }
            Entrance::Tunnel(target) => Ok(target.clone()),
            Entrance::Refused(refusal) => Err(refusal.clone()),
        };
        self.forward(target, request).await
    }

    async fn connect(&self, mut request: Request<Incoming>) -> Result<Answer, Refusal> {
        let (Some(host), Some(port)) = (request.uri().host(), request.uri().port_u16()) else {
            return Err(Refusal::malformed("needs a host and a port after CONNECT"));
        };
        let target = Target::new(host, port, false);
        let client = hyper::upgrade::on(&mut request);
        let opening = async {
            let permit = self.gate.pass(target.clone(), &mut HeaderMap::new()).await?;
            Ok(if permit.decrypts { None } else { Some(self.route.tunnel(&permit).await?) })
        };
        let opened: Result<_, Refusal> = opening.await;
        let sequel = match opened {
            Ok(Some(host)) => Sequel::Join(client, host),
            Ok(None) => Sequel::Read(client, target, None),
            Err(refusal)
                if refusal.status == StatusCode::FORBIDDEN && hides_refusals(request.headers()) =>
            {
                Sequel::Read(client, target, Some(refusal))
            }
            Err(refusal) => return Err(refusal),
        };
        *self.sequel.lock().await = Some(sequel);
        Ok(Response::new(Either::Right(Full::default())))
    }

    async fn forward(
        &self,
        target: Result<Target, Refusal>,
        mut request: Request<Incoming>,
    ) -> io::Result<Answer> {
        let mut kept = self.link.lock().await;
        let linking = async {
            let target = target?;
            if let Ok(host) = HeaderValue::try_from(format!("{}:{}", target.host, target.port)) {
                request.headers_mut().entry(header::HOST).or_insert(host);
            }
            let permit = self.gate.pass(target, request.headers_mut()).await?;
            Link::to(permit, kept.take(), &self.route).await
        };
        let link = match linking.await {
            Ok(link) => kept.insert(link),
            Err(refusal) => {
                let draining = async { while let Some(Ok(_)) = request.frame().await {} };
                _ = timeout(DRAIN, draining).await;
                return Ok(refusal.into_answer());
            }
        };
        let client = hyper::upgrade::on(&mut request);
        let mut response = match link.send(request).await {
            Ok(response) => response,
            // The host closed a kept connection. A client that sees the same knows whether to retry.
            Err(_) if link.is_reused => return Err(io::ErrorKind::ConnectionReset.into()),
            Err(refusal) => return Ok(refusal.into_answer()),
        };
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            let host = upgraded(hyper::upgrade::on(&mut response)).await?;
            *self.sequel.lock().await = Some(Sequel::Join(client, host));
        }
        Ok(response.map(Either::Left))
    }
}

async fn upgraded(upgrade: OnUpgrade) -> io::Result<Stream> {
    Ok(Box::new(TokioIo::new(upgrade.await.map_err(io::Error::other)?)))
}

fn target_of(request: &Request<Incoming>) -> Result<Target, Refusal> {
    let url = request.uri();
    match (url.scheme_str(), url.host()) {
        (Some("http"), Some(host)) => Ok(Target::new(host, url.port_u16().unwrap_or(80), false)),
        (Some("https"), Some(host)) => Ok(Target::new(host, url.port_u16().unwrap_or(443), true)),
        _ => Err(Refusal::malformed("takes CONNECT, or a whole http:// or https:// URL")),
    }
}
