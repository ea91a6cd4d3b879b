//! The way out of this machine: its own proxy, if it has one, and the authorities that it trusts.

use std::collections::HashSet;
use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bridge_runner::lock;
use bytes::Bytes;
use http::{HeaderValue, Request, Uri, header};
use http_body_util::Empty;
use hyper::client::conn::http1;
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::TokioIo;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::sync::OnceCell;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use crate::closing::EndsAtClose;
use crate::crypto::{HTTP2, provider};
use crate::dial::{connect, permitted, resolve};
use crate::permit::{Permit, Target};
use crate::proxies::Proxies;
use crate::refusal::Refusal;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const READ_BYTES: usize = 128 << 10;
/// Behind a proxy, a machine often has no name server that answers.
const LOOKUP_BEHIND_PROXY: Duration = Duration::from_secs(1);

pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}
pub type Stream = Box<dyn Duplex>;

/// How a permit's target is reached.
#[derive(Clone)]
pub struct Course {
    pub permit: Permit,
    /// Those of the target's addresses that are permitted. Behind a proxy there may be none.
    pub addresses: Vec<SocketAddr>,
    proxy: Option<Intercept>,
}

impl Course {
    pub fn has_proxy(&self) -> bool {
        self.proxy.is_some()
    }

    /// The machine's proxy, if that is to be sent whole URLs. Many allow no tunnel to port 80.
    pub fn plain_proxy(&self) -> Option<&Intercept> {
        self.proxy.as_ref().filter(|_| self.permit.target.port == 80)
    }
}

pub struct Route {
    proxies: Proxies,
    /// The hosts behind a proxy whose lookup is overdue, and still under way.
    overdue: Arc<Mutex<HashSet<String>>>,
    /// Made at its first use, since reading the machine's authorities takes longer than a command.
    tls: OnceCell<TlsConnector>,
}

impl Route {
    /// As this process's variables for proxies and authorities say.
    pub fn of_machine() -> Self {
        Self { proxies: Proxies::of_machine(), overdue: Arc::default(), tls: OnceCell::new() }
    }

    pub(crate) fn has_proxy_for(&self, host: &str) -> bool {
        [80, 443].into_iter().any(|port| self.proxies.to(host, port).is_some())
    }

    pub(crate) async fn plan(&self, permit: Permit) -> Result<Course, Refusal> {
        let proxy = self.proxies.to(&permit.target.host, permit.target.port);
        let addresses = match proxy {
            None => permitted(&permit).await?,
            Some(_) => self.permitted_if_known(&permit).await?,
        };
        Ok(Course { permit, addresses, proxy })
    }

    /// Empty if this machine can't say soon. A silent name server does not hold up each connection.
    async fn permitted_if_known(&self, permit: &Permit) -> Result<Vec<SocketAddr>, Refusal> {
        let host = permit.target.host.clone();
        if permit.target.address.is_none() && lock(&self.overdue).contains(&host) {
            return Ok(Vec::new());
        }
        let permit = permit.clone();
        let mut lookup = Box::pin(async move { permitted(&permit).await });
        match timeout(LOOKUP_BEHIND_PROXY, &mut lookup).await {
            Ok(Err(refusal)) if refusal.is_block() => Err(refusal),
            Ok(found) => Ok(found.unwrap_or_default()),
            Err(_) => {
                let overdue = self.overdue.clone();
                lock(&overdue).insert(host.clone());
                tokio::spawn(async move {
                    _ = lookup.await;
                    lock(&overdue).remove(&host);
                });
                Ok(Vec::new())
            }
        }
    }

    /// A connection to the target, or to the [plain proxy](Course::plain_proxy).
    pub(crate) async fn open(&self, course: &Course) -> Result<Stream, Refusal> {
        let Target { host, port, .. } = &course.permit.target;
        let directly = async || Ok(Box::new(connect(course.addresses.clone()).await?) as Stream);
        let opening = async {
            let Some(proxy) = &course.proxy else { return directly().await };
            let tunnel = async {
                let stream = self.reach_proxy(proxy.uri()).await;
                let stream =
                    stream.map_err(|it| io::Error::other(format!("this machine's proxy: {it}")))?;
                match course.plain_proxy() {
                    Some(_) => Ok(stream),
                    None => pierce(stream, format!("{host}:{port}"), proxy.basic_auth()).await,
                }
            };
            match tunnel.await {
                // Outside a sandbox, ssh and a database's client would never have asked a web proxy.
                Err(_) if !matches!(port, 80 | 443) && !course.addresses.is_empty() => {
                    directly().await
                }
                tunnel => tunnel,
            }
        };
        let opened = timeout(CONNECT_TIMEOUT, opening).await;
        let opened = opened.unwrap_or(Err(io::ErrorKind::TimedOut.into()));
        opened.map_err(|error| Refusal::unreachable(host, *port, error))
    }

    async fn reach_proxy(&self, url: &Uri) -> io::Result<Stream> {
        let (host, secure) = match (url.host(), url.scheme_str()) {
            (Some(host), Some(scheme @ ("http" | "https"))) => (host, scheme == "https"),
            _ => return Err(io::Error::other("only an http:// or https:// proxy can be used")),
        };
        let port = url.port_u16().unwrap_or(if secure { 443 } else { 80 });
        let stream = Box::new(connect(resolve(host, port).await?).await?);
        if secure { Ok(self.secure(stream, host, Vec::new()).await?.0) } else { Ok(stream) }
    }

    /// Begins verified TLS. It offers these protocols, and says whether the host chose HTTP/2.
    pub(crate) async fn secure(
        &self,
        stream: Stream,
        host: &str,
        protocols: Vec<Vec<u8>>,
    ) -> io::Result<(Stream, bool)> {
        let load = || connector(machines_authorities());
        let tls = self.tls.get_or_try_init(|| tokio::task::spawn_blocking(load)).await?;
        let name = ServerName::try_from(host.trim_matches(['[', ']']).to_owned());
        // rustls asks for 4 KiB at a time.
        let stream = BufReader::with_capacity(READ_BYTES, stream);
        let connecting = tls.with_alpn(protocols).connect(name.map_err(io::Error::other)?, stream);
        match timeout(CONNECT_TIMEOUT, connecting).await? {
            Ok(stream) => {
                let is_http2 = stream.get_ref().1.alpn_protocol() == Some(HTTP2);
                let (reader, writer) = tokio::io::split(stream);
                Ok((Box::new(tokio::io::join(EndsAtClose(reader), writer)), is_http2))
            }
            Err(error) if error.to_string().contains("UnknownIssuer") => Err(io::Error::other(
                "its certificate is from an unknown authority; start the bridge with SSL_CERT_FILE naming a bundle that has it",
            )),
            Err(error) => Err(error),
        }
    }
}

/// The system's, or those of `SSL_CERT_FILE` and `SSL_CERT_DIR` in their place, and Node's extra ones.
fn machines_authorities() -> Vec<CertificateDer<'static>> {
    let extras = std::env::var_os("NODE_EXTRA_CA_CERTS").map(PathBuf::from);
    let extras = rustls_native_certs::load_certs_from_paths(extras.as_deref(), None);
    [rustls_native_certs::load_native_certs().certs, extras.certs].concat()
}

fn connector(authorities: Vec<CertificateDer<'static>>) -> TlsConnector {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(authorities);
    let builder =
        ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    let builder = builder.expect("ring has ciphers for the default versions");
    Arc::new(builder.with_root_certificates(roots).with_no_client_auth()).into()
}

/// Asks the machine's proxy for a tunnel.
async fn pierce(stream: Stream, to: String, login: Option<&HeaderValue>) -> io::Result<Stream> {
    let mut request = Request::connect(&to).header(header::HOST, &to);
    if let Some(login) = login {
        request = request.header(header::PROXY_AUTHORIZATION, login);
    }
    let request = request.body(Empty::<Bytes>::new()).map_err(io::Error::other)?;
    let (mut sender, connection) =
        http1::handshake(TokioIo::new(stream)).await.map_err(io::Error::other)?;
    let asking = async move {
        let answer = sender.send_request(request).await.map_err(io::Error::other)?;
        if !answer.status().is_success() {
            let status = answer.status();
            return Err(io::Error::other(format!("this machine's proxy answered {status}")));
        }
        hyper::upgrade::on(answer).await.map_err(io::Error::other)
    };
    // A failure of the connection shows as one of the request.
    let driving = async { Ok(connection.with_upgrades().await.ok()) };
    Ok(Box::new(TokioIo::new(tokio::try_join!(asking, driving)?.0)))
}
