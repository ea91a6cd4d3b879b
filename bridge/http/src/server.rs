//! Listening, and serving connections.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket};
use tokio::task::JoinSet;
use tokio::time::timeout;

/// How long a connection may be silent before its peer is probed.
const KEEPALIVE: Duration = Duration::from_secs(60);
/// How long the rest of a refused body is read and thrown away.
const LINGER: Duration = Duration::from_millis(4_500);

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
pub async fn serve(mut listener: impl Listener, router: Router) -> Infallible {
    // This builds each route once, and not for every request.
    let router = router.with_state(());
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            (stream, _) = listener.accept() => {
                connections.spawn(answer(stream, router.clone()));
            }
            Some(_) = connections.join_next() => {}
        }
    }
}

/// Answers one connection's requests until it closes.
async fn answer(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, router: Router) {
    let mut connection = http1::Builder::new()
        .auto_date_header(false)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router))
        .with_upgrades();
    if (&mut connection).await.is_ok()
        && let Some(mut stream) = connection.into_parts().map(|parts| parts.io.into_inner())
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
