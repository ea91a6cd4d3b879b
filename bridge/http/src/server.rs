//! Listening, and serving connections.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::Router;
use axum::http::{HeaderMap, Request};
use axum::serve::Listener;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::half_close::{HalfClose, HeldOpen};

/// How many headers a request or a reply may have. hyper's own limit of 100 is too few for a preview.
pub const MOST_HEADERS: usize = 1024;
/// How long a connection may be silent before its peer is probed.
const KEEPALIVE: Duration = Duration::from_secs(60);
/// How long the rest of a refused body is read and thrown away.
const LINGER: Duration = Duration::from_millis(4_500);

/// Whether the client of a request with these headers is still answered after it has closed its
/// sending side. Any other is then taken to have left, and its request is dropped.
pub type MayHalfClose = fn(&HeaderMap) -> bool;

/// A listener, and the address that it got. Its connections inherit its options, so they send at
/// once and notice a peer that has vanished.
pub fn listen(address: SocketAddr) -> io::Result<(TcpListener, SocketAddr)> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.set_nodelay(true)?;
    SockRef::from(&socket).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE))?;
    socket.bind(address)?;
    let bound = socket.local_addr()?;
    // With the usual queue of 128, a burst of commands would wait a second for its connections.
    Ok((socket.listen(4096)?, bound))
}

/// Serves until it is dropped, which closes its connections too. `axum::serve` would leave them.
pub async fn serve(
    mut listener: impl Listener,
    router: Router,
    may_half_close: MayHalfClose,
) -> Infallible {
    // This builds each route once, and not for every request.
    let router = router.with_state(());
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            (stream, _) = listener.accept() => {
                connections.spawn(answer(stream, router.clone(), may_half_close));
            }
            Some(_) = connections.join_next() => {}
        }
    }
}

/// Answers one connection's requests until it closes.
async fn answer(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    router: Router,
    may_half_close: MayHalfClose,
) {
    let half_close = Arc::new(HalfClose::default());
    let router = TowerToHyperService::new(router);
    let service = service_fn(|request: Request<Incoming>| {
        half_close.is_allowed.store(may_half_close(request.headers()), Relaxed);
        router.call(request)
    });
    let mut connection = http1::Builder::new()
        .auto_date_header(false)
        .max_headers(MOST_HEADERS)
        .serve_connection(TokioIo::new(HeldOpen::new(stream, half_close.clone())), service)
        .with_upgrades();
    let served = tokio::select! {
        biased;
        served = &mut connection => served,
        () = half_close.came.notified() => {
            // No other request can come, so the connection closes after this reply.
            std::pin::Pin::new(&mut connection).graceful_shutdown();
            (&mut connection).await
        }
    };
    if served.is_ok()
        && let Some(mut stream) = connection.into_parts().map(|parts| parts.io.into_inner().stream)
    {
        // Closing on a refused body that is still arriving would reset the connection, and the
        // client could lose the refusal.
        let _ = timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
    }
}

/// Moves bytes both ways between two connections, from their upgrades until they close.
pub async fn join(one: OnUpgrade, other: OnUpgrade) {
    if let Ok((one, other)) = tokio::try_join!(one, other) {
        _ = tokio::io::copy_bidirectional(&mut TokioIo::new(one), &mut TokioIo::new(other)).await;
    }
}
