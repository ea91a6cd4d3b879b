//! Reads a client's HTTP, and answers each request from its host or with a refusal.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bridge_runner::lock;
use http::{Request, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::io::copy_bidirectional_with_sizes;
use tokio::time::timeout;

use crate::forward::{Forwarder, MOST_HEADERS};
use crate::refusal::{Answer, Refusal};
use crate::route::{Duplex, Stream};

const LONGEST_HEAD: usize = 64 << 10;
const COPY_BYTES: usize = 128 << 10;
/// How long a connection may wait for its next request.
const IDLE: Duration = Duration::from_secs(300);
/// How long a refused body is read, since a client that is cut off while it sends sees no answer.
const DRAIN: Duration = Duration::from_secs(2);

/// Moves bytes both ways. After an error neither side is shut down, so each is reset.
pub async fn join(mut client: impl Duplex, mut host: impl Duplex) -> io::Result<()> {
    copy_bidirectional_with_sizes(&mut client, &mut host, COPY_BYTES, COPY_BYTES).await.map(drop)
}

/// Serves HTTP/1, and then whatever a request upgrades that to.
pub async fn serve(client: Stream, forwarder: Result<Forwarder, Refusal>) -> io::Result<()> {
    let upgrades = Mutex::new(None);
    let service = service_fn(|mut request| async {
        let client = hyper::upgrade::on(&mut request);
        let mut answer = answer(&forwarder, request).await?;
        if answer.status() == StatusCode::SWITCHING_PROTOCOLS {
            *lock(&upgrades) = Some((client, hyper::upgrade::on(&mut answer)));
        }
        io::Result::Ok(answer)
    });
    http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE)
        .max_buf_size(LONGEST_HEAD)
        .max_header_size(LONGEST_HEAD)
        .max_headers(MOST_HEADERS)
        .auto_date_header(false)
        .preserve_header_case(true)
        .keep_alive(forwarder.is_ok())
        .serve_connection(TokioIo::new(client), service)
        .with_upgrades()
        .await
        .map_err(io::Error::other)?;
    let Some((client, host)) = lock(&upgrades).take() else { return Ok(()) };
    join(upgraded(client).await?, upgraded(host).await?).await
}

pub async fn serve_http2(client: Stream, forwarder: Result<Forwarder, Refusal>) -> io::Result<()> {
    let forwarder = Arc::new(forwarder);
    let service = service_fn(move |request| {
        let forwarder = forwarder.clone();
        async move { answer(&forwarder, request).await }
    });
    let mut server = http2::Builder::new(TokioExecutor::new());
    server.max_header_list_size(LONGEST_HEAD as u32).auto_date_header(false);
    server.serve_connection(TokioIo::new(client), service).await.map_err(io::Error::other)
}

/// An error breaks the request off, as its host did.
async fn answer(
    forwarder: &Result<Forwarder, Refusal>,
    mut request: Request<Incoming>,
) -> io::Result<Answer> {
    let forwarder = forwarder.as_ref().map_err(Clone::clone);
    match forwarder.and_then(|it| it.ready(&mut request).map(|()| it)) {
        Ok(forwarder) => forwarder.send(request).await,
        Err(refusal) => {
            let draining = async { while let Some(Ok(_)) = request.frame().await {} };
            _ = timeout(DRAIN, draining).await;
            Ok(refusal.into_answer())
        }
    }
}

async fn upgraded(upgrade: OnUpgrade) -> io::Result<impl Duplex> {
    Ok(TokioIo::new(upgrade.await.map_err(io::Error::other)?))
}
