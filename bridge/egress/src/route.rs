//! The way out of this machine: its own proxy, if it has one, and the authorities that it trusts.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bridge_wire::egress::is_loopback;
use bytes::Bytes;
use http::{HeaderValue, Request, Uri, header};
use http_body_util::Empty;
use hyper::client::conn::http1;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::sync::OnceCell;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use crate::crypto::provider;
use crate::dial::{connect, permitted, resolve};
use crate::gate::{Permit, Target};
use crate::refusal::Refusal;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const READ_BYTES: usize = 128 << 10;
/// Behind a proxy, a machine often has no name server that answers.
const LOOKUP_BEHIND_PROXY: Duration = Duration::from_secs(1);

pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}
pub type Stream = Box<dyn Duplex>;

/// A connection on which to send a target's requests.
pub struct Way {
    pub stream: Stream,
    /// Set when it leads to the machine's proxy, which is sent whole URLs.
    pub proxy: Option<Intercept>,
}

pub struct Route {
    proxies: Matcher,
    /// Made at its first use, since reading the machine's authorities takes longer than a command.
    tls: OnceCell<TlsConnector>,
}

impl Route {
    /// As `HTTPS_PROXY`, `HTTP_PROXY`, `NO_PROXY`, `SSL_CERT_FILE` and `SSL_CERT_DIR` say.
    pub fn of_machine() -> Self {
        Self { proxies: Matcher::from_env(), tls: OnceCell::new() }
    }

    pub fn new(proxies: Matcher, authorities: Vec<CertificateDer<'static>>) -> Self {
        Self { proxies, tls: connector(authorities).into() }
    }

    /// A connection for bytes that the proxy does not read.
    pub(crate) async fn tunnel(&self, permit: &Permit) -> Result<Stream, Refusal> {
        Ok(self.open(permit, true).await?.stream)
    }

    /// A connection for HTTP requests, over verified TLS if the target is secure.
    pub(crate) async fn way(&self, permit: &Permit) -> Result<Way, Refusal> {
        self.open(permit, permit.target.secure).await
    }

    async fn open(&self, permit: &Permit, is_opaque: bool) -> Result<Way, Refusal> {
        let Target { host, port, secure } = &permit.target;
        let failed = |error: io::Error| Refusal::unreachable(host, *port, error);
        let opening = async {
            let url = format!("{}://{host}:{port}", if is_opaque { "https" } else { "http" });
            let url = url.parse::<Uri>().ok().filter(|_| !is_loopback(host));
            let mut proxy = url.and_then(|url| self.proxies.intercept(&url));
            let mut stream: Stream = if let Some(proxy) = &proxy {
                if !permit.may_be_private
                    && let Ok(Ok(found)) = timeout(LOOKUP_BEHIND_PROXY, resolve(host, *port)).await
                {
                    permitted(permit, found)?;
                }
                let reached = self.reach_proxy(proxy.uri()).await;
                reached
                    .map_err(|it| failed(io::Error::other(format!("this machine's proxy: {it}"))))?
            } else {
                let found = resolve(host, *port).await.map_err(failed)?;
                Box::new(connect(permitted(permit, found)?).await.map_err(failed)?)
            };
            if let Some(proxy) = proxy.take_if(|_| is_opaque) {
                let through = pierce(stream, format!("{host}:{port}"), proxy.basic_auth());
                stream = through.await.map_err(failed)?;
            }
            if *secure {
                stream = self.secure(stream, host).await.map_err(failed)?;
            }
            Ok(Way { stream, proxy })
        };
        let outcome = timeout(CONNECT_TIMEOUT, opening).await;
        outcome.unwrap_or_else(|_| Err(failed(io::ErrorKind::TimedOut.into())))
    }

    async fn reach_proxy(&self, url: &Uri) -> io::Result<Stream> {
        let (host, secure) = match (url.host(), url.scheme_str()) {
            (Some(host), Some(scheme @ ("http" | "https"))) => (host, scheme == "https"),
            _ => return Err(io::Error::other("only an http:// or https:// proxy can be used")),
        };
        let port = url.port_u16().unwrap_or(if secure { 443 } else { 80 });
        let stream = Box::new(connect(resolve(host, port).await?).await?);
        if secure { self.secure(stream, host).await } else { Ok(stream) }
    }

    async fn secure(&self, stream: Stream, host: &str) -> io::Result<Stream> {
        let load = || connector(rustls_native_certs::load_native_certs().certs);
        let tls = self.tls.get_or_try_init(|| tokio::task::spawn_blocking(load));
        let name = ServerName::try_from(host.trim_matches(['[', ']']).to_owned());
        // rustls asks for 4 KiB at a time.
        let stream = BufReader::with_capacity(READ_BYTES, stream);
        match tls.await?.connect(name.map_err(io::Error::other)?, stream).await {
            Ok(stream) => Ok(Box::new(stream)),
            Err(error) if error.to_string().contains("UnknownIssuer") => Err(io::Error::other(
                "its certificate is from an unknown authority; start the bridge with SSL_CERT_FILE naming a bundle that has it",
            )),
            Err(error) => Err(error),
        }
    }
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
