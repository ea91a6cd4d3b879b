//! The HTTP that a runner and the local bridge both speak: bodies, errors and connections.

use std::convert::Infallible;
use std::fmt::Display;
use std::io;
use std::net::SocketAddr;
use std::str::FromStr;
use std::time::Duration;

use bridge_wire::error::{ErrorBody, ErrorCode};
use bytes::Bytes;
use http::header::{CONTENT_TYPE, HeaderValue, RETRY_AFTER};
use http::{StatusCode, Uri};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::{Body as _, Frame, Incoming};
use hyper_util::rt::TokioIo;
use rustix::net::sockopt;
use serde::{Serialize, de::DeserializeOwned};
use subtle::ConstantTimeEq;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::{sleep, timeout};

pub type Body = UnsyncBoxBody<Bytes, hyper::Error>;
pub type Request = http::Request<Incoming>;
pub type Response = http::Response<Body>;
pub type Answer<T = Response> = Result<T, ErrorBody>;

/// The largest body of the 0.1 `/exec`, which carries all of stdin.
pub const MAX_EXEC_BODY_BYTES: usize = 100_000_000;
/// How long a request may be held before it is told to come back.
pub const PATIENCE: Duration = Duration::from_millis(4_500);
const MOST_DEPTH: i64 = 64;
/// How long a request's body may go silent.
const BODY_SILENCE: Duration = Duration::from_secs(60);

pub fn whole(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(|never| match never {}).boxed_unsync()
}

fn typed(content_type: &'static str, body: Body) -> Response {
    let mut response = Response::new(body);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

pub fn json(value: &impl Serialize) -> Response {
    typed("application/json", whole(serde_json::to_vec(value).expect("a reply is plain data")))
}

/// A reply whose parts are sent as they come.
pub fn streamed(
    content_type: &'static str,
    parts: impl futures_util::Stream<Item = Bytes> + Send + 'static,
) -> Response {
    let frames = futures_util::StreamExt::map(parts, |bytes| Ok(Frame::data(bytes)));
    typed(content_type, StreamBody::new(frames).boxed_unsync())
}

pub fn refusal(error: &ErrorBody) -> Response {
    let mut response = json(error);
    *response.status_mut() = StatusCode::from_u16(error.error.status()).expect("a valid status");
    if error.error.is_passing() {
        response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
    }
    response
}

/// The error as the 0.1 routes give it: they have few codes, and no hints.
pub fn for_0_1(error: ErrorBody) -> ErrorBody {
    use ErrorCode::*;
    let code = match error.error {
        InvalidCwd => InvalidRequest,
        known @ (InvalidRequest | Unauthorized | NotFound | TooLarge | LeaseLost) => known,
        _ => InternalError,
    };
    match error.hint {
        Some(hint) => ErrorBody::new(code, format!("{}; {hint}", error.message)),
        None => ErrorBody::new(code, error.message),
    }
}

/// An `invalid_request`, cut short because it may quote the request.
pub fn invalid(problem: impl Display) -> ErrorBody {
    let message: String = problem.to_string().chars().take(500).collect();
    ErrorBody::new(ErrorCode::InvalidRequest, message)
}

pub fn no_route(method: &http::Method, uri: &Uri) -> ErrorBody {
    let route = format!("there is no route {method} {:.200}", uri.path());
    ErrorBody::new(ErrorCode::NotFound, route)
}

/// Compares in constant time. An empty secret matches nothing.
pub fn is_secret(given: &[u8], secret: &str) -> bool {
    !secret.is_empty() && bool::from(given.ct_eq(secret.as_bytes()))
}

pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the kernel gives random bytes");
    bytes
}

/// A query parameter; one that is empty counts as absent.
pub fn query<T: FromStr<Err: Display>>(uri: &Uri, name: &str) -> Answer<Option<T>> {
    let mut pairs = uri.query().unwrap_or_default().split('&').filter_map(|p| p.split_once('='));
    let found = pairs.find(|(key, value)| *key == name && !value.is_empty());
    let parsed = found.map(|(_, value)| value.parse()).transpose();
    parsed.map_err(|error| invalid(format!("the query's {name} is not valid: {error}")))
}

/// A body that is read piece by piece, up to a limit.
pub struct Upload {
    body: Incoming,
    limit: usize,
    seen: usize,
}

impl Upload {
    pub fn new(body: Incoming, limit: usize) -> Answer<Self> {
        check_size(body.size_hint().lower(), limit)?;
        Ok(Self { body, limit, seen: 0 })
    }

    pub async fn next(&mut self) -> Answer<Option<Bytes>> {
        // A cut is the network's fault, so the sender is told to try again.
        let cut = || ErrorBody::new(ErrorCode::Unavailable, "the body was cut short");
        let frame = timeout(BODY_SILENCE, self.body.frame()).await.map_err(|_| cut())?;
        let Some(frame) = frame else { return Ok(None) };
        let bytes = frame.map_err(|_| cut())?.into_data().unwrap_or_default();
        self.seen += bytes.len();
        check_size(self.seen as u64, self.limit)?;
        Ok(Some(bytes))
    }
}

pub fn check_size(size: u64, limit: usize) -> Answer<()> {
    if size <= limit as u64 {
        return Ok(());
    }
    Err(ErrorBody::new(ErrorCode::TooLarge, format!("the body is over the limit of {limit} bytes"))
        .with_hint("send large input as stdin, in pieces"))
}

pub async fn read_body(body: Incoming, limit: usize) -> Answer<Vec<u8>> {
    let (mut upload, mut all) = (Upload::new(body, limit)?, Vec::new());
    while let Some(bytes) = upload.next().await? {
        all.extend_from_slice(&bytes);
    }
    Ok(all)
}

pub fn parse_json<T: DeserializeOwned>(bytes: &[u8]) -> Answer<T> {
    if !bytes.trim_ascii_start().starts_with(b"{") {
        return Err(invalid("the body must be a JSON object"));
    }
    if is_too_deep(bytes) {
        return Err(invalid(format!("the body is nested more than {MOST_DEPTH} levels deep")));
    }
    let text = str::from_utf8(bytes).map_err(|_| invalid("the body is not UTF-8"))?;
    serde_json::from_str(text).map_err(|error| invalid(format!("the body is not valid: {error}")))
}

/// serde skips an unknown key's value at any depth, so the limit is applied here.
fn is_too_deep(json: &[u8]) -> bool {
    let (mut depth, mut quoted, mut bytes) = (0, false, json.iter());
    while let Some(byte) = bytes.next().filter(|_| depth <= MOST_DEPTH) {
        match (byte, quoted) {
            (b'"', _) => quoted = !quoted,
            (b'\\', true) => _ = bytes.next(),
            (b'[' | b'{', false) => depth += 1,
            (b']' | b'}', false) => depth -= 1,
            _ => {}
        }
    }
    depth > MOST_DEPTH
}

pub async fn read_json<T: DeserializeOwned>(request: Request) -> Answer<T> {
    parse_json(&read_body(request.into_body(), bridge_wire::MAX_BODY_BYTES).await?)
}

/// A listener, and the address that it got.
pub fn listen(address: SocketAddr) -> io::Result<(TcpListener, SocketAddr)> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    let bound = socket.local_addr()?;
    // With the usual queue of 128, a burst of commands would wait a second for its connections.
    Ok((socket.listen(4096)?, bound))
}

/// Waits out a failed `accept`, which means a lack of descriptors or a peer that has left.
pub async fn accepted<T, F: Future<Output = io::Result<T>>>(mut accept: impl FnMut() -> F) -> T {
    loop {
        match accept().await {
            Ok(connection) => return connection,
            Err(_) => sleep(Duration::from_millis(20)).await,
        }
    }
}

/// The next connection, set to send at once and to notice a peer that has vanished.
pub async fn accept_tcp(listener: &TcpListener) -> TcpStream {
    let (stream, _) = accepted(|| listener.accept()).await;
    let _ = stream.set_nodelay(true);
    let _ = sockopt::set_socket_keepalive(&stream, true);
    let _ = sockopt::set_tcp_keepidle(&stream, BODY_SILENCE);
    stream
}

/// Answers one connection's requests until it closes.
pub async fn serve<F: Future<Output = Response>>(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    answer: impl Fn(Request) -> F,
) {
    let service = hyper::service::service_fn(|request| {
        futures_util::FutureExt::map(answer(request), Ok::<_, Infallible>)
    });
    let mut http = hyper::server::conn::http1::Builder::new();
    if http
        .auto_date_header(false)
        .serve_connection(TokioIo::new(&mut stream), service)
        .await
        .is_ok()
    {
        // Closing on a refused body that is still arriving would reset the connection, and the
        // client could lose the refusal.
        let _ = timeout(PATIENCE, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
    }
}
