//! TLS on the bridge's one port, beside plain HTTP. A host dials its Runner only over TLS.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::serve::Listener;
use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use rustls::ServerConfig;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;

/// The first byte of a TLS handshake, with which no HTTP request begins.
const HANDSHAKE: u8 = 0x16;
const HANDSHAKE_LIMIT: Duration = Duration::from_secs(15);

type Stream = Either<TcpStream, Box<TlsStream<TcpStream>>>;

pub struct PlainOrTls {
    listener: TcpListener,
    acceptor: Option<TlsAcceptor>,
    /// The connections that have yet to show which they are. None holds another up.
    opening: FuturesUnordered<BoxFuture<'static, io::Result<(Stream, SocketAddr)>>>,
}

impl PlainOrTls {
    pub fn new(listener: TcpListener, config: Option<ServerConfig>) -> Self {
        let acceptor = config.map(|config| Arc::new(config).into());
        Self { listener, acceptor, opening: FuturesUnordered::new() }
    }
}

impl Listener for PlainOrTls {
    type Io = Stream;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Stream, SocketAddr) {
        loop {
            tokio::select! {
                (stream, peer) = Listener::accept(&mut self.listener) => match self.acceptor.clone() {
                    Some(acceptor) => self.opening.push(Box::pin(open(stream, peer, acceptor))),
                    None => return (Either::Left(stream), peer),
                },
                Some(opened) = self.opening.next() => if let Ok(opened) = opened {
                    return opened;
                },
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }
}

async fn open(
    stream: TcpStream,
    peer: SocketAddr,
    acceptor: TlsAcceptor,
) -> io::Result<(Stream, SocketAddr)> {
    let mut first = [0];
    stream.peek(&mut first).await?;
    if first != [HANDSHAKE] {
        return Ok((Either::Left(stream), peer));
    }
    let stream = timeout(HANDSHAKE_LIMIT, acceptor.accept(stream)).await??;
    Ok((Either::Right(Box::new(stream)), peer))
}
