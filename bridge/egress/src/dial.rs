//! Finds the addresses that a permit allows, and connects to one of those very addresses.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bridge_wire::egress::{address_of, is_loopback, private_refusal};
use rustix::net::sockopt;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpStream, UdpSocket, lookup_host};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::permit::{Permit, Target};
use crate::refusal::Refusal;

/// How long one address is tried alone, as in RFC 8305.
const HEAD_START: Duration = Duration::from_millis(250);
/// The sandbox's own probes end at the gateway, so these keep a router from forgetting the connection.
const KEEP_ALIVE: Duration = Duration::from_secs(60);

pub async fn resolve(host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
    let addresses: Vec<IpAddr> = match address_of(host) {
        Some(address) => vec![address],
        None if is_loopback(host) => vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
        None => return Ok(lookup_host((host, port)).await?.collect()),
    };
    Ok(addresses.into_iter().map(|address| SocketAddr::new(address, port)).collect())
}

/// Never empty.
pub async fn permitted(permit: &Permit) -> Result<Vec<SocketAddr>, Refusal> {
    let Target { host, port, address } = &permit.target;
    let mut found = match address {
        Some(address) => vec![SocketAddr::new(*address, *port)],
        None => resolve(host, *port).await.map_err(|it| Refusal::unreachable(host, *port, it))?,
    };
    found.retain(|address| permit.admits(address.ip()));
    if found.is_empty() { Err(Refusal::blocked(private_refusal(host, *port))) } else { Ok(found) }
}

pub async fn udp_to(address: SocketAddr) -> io::Result<UdpSocket> {
    let any: IpAddr =
        if address.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).await?;
    socket.connect(address).await.map(|()| socket)
}

/// The first address that answers.
pub async fn connect(addresses: Vec<SocketAddr>) -> io::Result<Outer> {
    let mut waiting = addresses.into_iter();
    let mut attempts = JoinSet::new();
    let mut failure = io::Error::other("it has no address");
    loop {
        if let Some(address) = waiting.next() {
            attempts.spawn(TcpStream::connect(address));
        }
        tokio::select! {
            attempt = attempts.join_next() => match attempt.transpose()? {
                Some(Ok(stream)) => return Outer::new(stream),
                Some(Err(error)) => failure = error,
                None => return Err(failure),
            },
            () = sleep(HEAD_START), if waiting.len() > 0 => {}
        }
    }
}

/// The host's side of a connection. Until it is shut down, a close resets it, so that the host can't
/// take half an upload for a whole one.
pub struct Outer(TcpStream);

impl Outer {
    fn new(stream: TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        stream.set_zero_linger()?;
        sockopt::set_tcp_keepidle(&stream, KEEP_ALIVE)?;
        sockopt::set_socket_keepalive(&stream, true)?;
        Ok(Self(stream))
    }
}

impl AsyncRead for Outer {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(context, buffer)
    }
}

impl AsyncWrite for Outer {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(context, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(Pin::new(&mut self.0).poll_shutdown(context))?;
        Poll::Ready(Ok(sockopt::set_socket_linger(&self.0, None)?))
    }
}
