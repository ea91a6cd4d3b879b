//! A proxy, and a host on loopback that answers each request with its head.

use std::sync::{Arc, Mutex};

use bridge_egress::{Authority, Proxy, Route};
use bridge_wire::egress::{
    Egress, Outbound, Secret, Verdict, decide, parse_hosts, parse_protected,
};
use hyper_util::client::proxy::matcher::Matcher;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UnixListener, UnixStream};
use tokio_rustls::{TlsAcceptor, TlsConnector};

pub const PLACEHOLDER: &str = "the-placeholder";
pub const VALUE: &str = "the-real-value";

pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}
pub type Stream = Box<dyn Duplex>;

pub fn authority() -> Authority {
    Authority::from_key(&Authority::new_key().unwrap()).unwrap()
}

fn der(pem: &str) -> CertificateDer<'static> {
    CertificateDer::from_pem_slice(pem.as_bytes()).unwrap()
}

pub async fn send(stream: &mut Stream, text: &str) {
    stream.write_all(text.as_bytes()).await.unwrap();
    stream.flush().await.unwrap();
}

/// Reads up to and including `end`, or until the stream ends.
pub async fn read_to(stream: &mut Stream, end: &str) -> String {
    let mut seen = Vec::new();
    while !seen.ends_with(end.as_bytes())
        && let Ok(byte) = stream.read_u8().await
    {
        seen.push(byte);
    }
    String::from_utf8_lossy(&seen).into_owned()
}

/// Sends a request's head, and gives the whole answer.
pub async fn exchange(stream: &mut Stream, head: &str) -> String {
    send(stream, &format!("{head}\r\n\r\n")).await;
    let head = read_to(stream, "\r\n\r\n").await;
    let length = head.lines().find_map(|it| it.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    stream.read_exact(&mut body).await.unwrap();
    head + &String::from_utf8_lossy(&body)
}

#[expect(deprecated, reason = "the program links only one provider")]
pub async fn tls(stream: Stream, name: &str, trusted: &str) -> Stream {
    let mut roots = rustls::RootCertStore::empty();
    roots.add(der(trusted)).unwrap();
    let config =
        rustls::ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
    let name = name.to_owned().try_into().unwrap();
    Box::new(TlsConnector::from(Arc::new(config)).connect(name, stream).await.unwrap())
}

/// Speaks HTTP and HTTPS on one port, and is a proxy to itself.
pub struct Host {
    pub port: u16,
    pub certificate: String,
    /// Each head that it was sent, and a `+` for each connection.
    heard: Arc<Mutex<String>>,
}

impl Host {
    pub async fn start(name: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let authority = authority();
        let port = listener.local_addr().unwrap().port();
        let heard = Arc::<Mutex<String>>::default();
        let acceptor = TlsAcceptor::from(authority.server(name).unwrap());
        let log = heard.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                log.lock().unwrap().push('+');
                tokio::spawn(answer(stream, acceptor.clone(), log.clone()));
            }
        });
        Self { port, certificate: authority.certificate(), heard }
    }

    pub fn heard(&self) -> String {
        self.heard.lock().unwrap().clone()
    }
}

async fn answer(
    socket: TcpStream,
    tls: TlsAcceptor,
    log: Arc<Mutex<String>>,
) -> std::io::Result<()> {
    let mut first = [0];
    socket.peek(&mut first).await?;
    let mut stream: Stream = Box::new(socket);
    if first == *b"C" {
        let head = read_to(&mut stream, "\r\n\r\n").await;
        log.lock().unwrap().push_str(&head);
        send(&mut stream, "HTTP/1.1 200 OK\r\n\r\n").await;
    }
    if matches!(first, [b'C' | 0x16]) {
        stream = Box::new(tls.accept(stream).await?);
    }
    loop {
        let head = read_to(&mut stream, "\r\n\r\n").await;
        log.lock().unwrap().push_str(&head);
        let reply = match head.split(' ').nth(1) {
            None => return Ok(()),
            Some("/upgrade") => "101 Switching\r\nconnection: upgrade\r\nupgrade: echo\r\n\r\n",
            Some("/stream") => "200 OK\r\ntransfer-encoding: chunked\r\n\r\n",
            Some(_) => &format!("200 OK\r\ncontent-length: {}\r\n\r\n{head}", head.len()),
        };
        send(&mut stream, &format!("HTTP/1.1 {reply}")).await;
        if !reply.contains("content-length") {
            let (mut from, mut to) = tokio::io::split(stream);
            return tokio::io::copy(&mut from, &mut to).await.map(drop);
        }
    }
}

pub struct Rig {
    pub proxy: Proxy,
    pub certificate: String,
    pub egress: Arc<Mutex<Egress>>,
    folder: tempfile::TempDir,
}

impl Rig {
    /// The machine trusts `host`, and has no proxy.
    pub fn start(host: &Host, allowed: &str, protected: &str) -> Self {
        Self::with(Matcher::builder().build(), host, allowed, protected, |it| it)
    }

    /// Each verdict passes through `alter`.
    pub fn with(
        proxies: Matcher,
        trusted: &Host,
        allowed: &str,
        protected: &str,
        alter: fn(Verdict) -> Verdict,
    ) -> Self {
        let egress = Egress::new(parse_hosts(allowed).ok(), parse_protected(protected).unwrap());
        let egress = Arc::new(Mutex::new(egress.unwrap()));
        let secret =
            Secret { name: "KEY".into(), placeholder: PLACEHOLDER.into(), value: VALUE.into() };
        let policy = egress.clone();
        let secrets = [secret];
        let ask = move |outbound: Outbound| {
            std::future::ready(alter(decide(&policy.lock().unwrap(), &secrets, &outbound)))
        };
        let folder = tempfile::tempdir().unwrap();
        let key = Authority::new_key().unwrap();
        let listener = UnixListener::bind(folder.path().join("socket")).unwrap();
        let route = Arc::new(Route::new(proxies, vec![der(&trusted.certificate)]));
        let proxy = Proxy::start(listener, Authority::from_key(&key).unwrap(), route, ask);
        // Made apart from the proxy's own, as after a restart.
        Self {
            proxy,
            certificate: Authority::from_key(&key).unwrap().certificate(),
            egress,
            folder,
        }
    }

    pub async fn open(&self) -> Stream {
        Box::new(UnixStream::connect(self.folder.path().join("socket")).await.unwrap())
    }

    pub async fn tunnel(&self, to: &str) -> Stream {
        let mut stream = self.open().await;
        let answer = exchange(&mut stream, &format!("CONNECT {to} HTTP/1.1")).await;
        assert!(answer.starts_with("HTTP/1.1 200"), "{answer}");
        stream
    }

    /// A tunnel whose other end is the proxy itself.
    pub async fn decrypted(&self, to: &str) -> Stream {
        tls(self.tunnel(to).await, to.split(':').next().unwrap(), &self.certificate).await
    }
}
