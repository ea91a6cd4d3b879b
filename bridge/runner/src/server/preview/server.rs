//! Getting a request to a server that may speak HTTP or HTTPS.
//!
//! HTTP is tried first, since a server logs a TLS handshake that it didn't expect as a bad request.
//! A request is sent again only after a handshake has shown that its server expects TLS, and so
//! can't have acted on it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::http::uri::Scheme;
use axum::response::Response;
use bridge_http::MOST_HEADERS;
use futures_util::{FutureExt, StreamExt, stream};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::SemaphorePermit;
use tokio::time::timeout;

use super::headers::Site;
use super::replay::Replay;
use super::tls;
use crate::lock::lock;
use crate::ports::Ports;

/// How much of a body is kept for a second try, at a port that has not answered yet. It is more
/// than the sockets' buffers hold, which is all that can be sent to a server that isn't reading.
const KEPT_AT_FIRST: usize = 16 << 20;
/// The same at any other port, where a second try is rare and uploads may be many.
const KEPT_LATER: usize = 64 << 10;
/// How long the head of a 400 is held back for the first of its body.
const WAIT_FOR_REASON: Duration = Duration::from_secs(1);

/// How each port last answered.
static SCHEMES: Mutex<BTreeMap<u16, Scheme>> = Mutex::new(BTreeMap::new());

/// A visit's place among the most that may be open, which is held for as long as it has a socket.
pub type Place = Arc<SemaphorePermit<'static>>;

pub enum Failure {
    NotListening,
    NoAnswer,
    /// The server turned out to expect TLS, after more of the body had gone than was kept.
    BodyWasLost,
    /// There was no answer in HTTP, and TLS can't be tried on this processor.
    NoCiphers,
}

/// The server that one visit is for.
pub struct Server<'a> {
    pub ports: &'a Ports,
    pub port: u16,
    pub site: &'a Site,
    pub upgrades: bool,
    pub place: &'a Place,
}

impl Server<'_> {
    pub async fn ask(&self, request: Request) -> Result<Response, Failure> {
        let (head, body) = request.into_parts();
        let known = lock(&SCHEMES).get(&self.port).cloned();
        if known == Some(Scheme::HTTPS)
            && let Ok(stream) = tls::connect(self.dial().await?).await
        {
            return self.send(stream, Scheme::HTTPS, &head, body).await;
        }

        let (body, replay) =
            Replay::keep(body, if known.is_none() { KEPT_AT_FIRST } else { KEPT_LATER });
        let mut plain = self.send(self.dial().await?, Scheme::HTTP, &head, body).await;
        if let Ok(response) = &mut plain
            && !asks_for_tls(response).await
        {
            lock(&SCHEMES).insert(self.port, Scheme::HTTP);
            return plain;
        }

        if !tls::is_supported() {
            return plain.map_err(|_| Failure::NoCiphers);
        }
        let Ok(socket) = self.dial().await else { return plain };
        let Ok(stream) = tls::connect(socket).await else { return plain };
        lock(&SCHEMES).insert(self.port, Scheme::HTTPS);
        let body = replay.rewind().ok_or(Failure::BodyWasLost)?;
        self.send(stream, Scheme::HTTPS, &head, body).await
    }

    async fn dial(&self) -> Result<TcpStream, Failure> {
        self.ports.dial(self.port).await.map_err(|_| Failure::NotListening)
    }

    async fn send(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        scheme: Scheme,
        head: &Parts,
        body: Body,
    ) -> Result<Response, Failure> {
        let mut request = Request::new(body);
        *request.method_mut() = head.method.clone();
        *request.uri_mut() = head.uri.clone();
        *request.headers_mut() = head.headers.clone();
        self.site.pass_inward(request.headers_mut(), &scheme, self.upgrades);
        let handshake =
            http1::Builder::new().max_headers(MOST_HEADERS).handshake(TokioIo::new(stream));
        let (mut sender, connection) = handshake.await.map_err(|_| Failure::NoAnswer)?;
        let place = self.place.clone();
        tokio::spawn(connection.with_upgrades().map(|_| drop(place)));
        let response = sender.send_request(request).await.map_err(|_| Failure::NoAnswer)?;
        Ok(response.map(Body::new))
    }
}

/// Node and Python hang up on HTTP where they expect TLS. Go and nginx answer 400, and say why.
async fn asks_for_tls(response: &mut Response) -> bool {
    if response.status() != StatusCode::BAD_REQUEST {
        return false;
    }
    let mut rest = std::mem::take(response.body_mut()).into_data_stream();
    let first = timeout(WAIT_FOR_REASON, rest.next()).await.ok().flatten();
    let names_tls = matches!(&first, Some(Ok(text)) if {
        ["HTTPS", "SSL", "TLS"].iter().any(|word| memchr::memmem::find(text, word.as_bytes()).is_some())
    });
    *response.body_mut() = Body::from_stream(stream::iter(first).chain(rest));
    names_tls
}
