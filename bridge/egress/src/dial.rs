//! Finds the addresses that a permit allows, and connects to one of those very addresses.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use bridge_wire::egress::{address_of, is_loopback, is_private, private_refusal};
use tokio::net::{TcpStream, lookup_host};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::gate::Permit;
use crate::refusal::Refusal;

/// How long one address is tried alone, as in RFC 8305.
const HEAD_START: Duration = Duration::from_millis(250);

pub async fn resolve(host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
    let addresses: Vec<IpAddr> = match address_of(host) {
        Some(address) => vec![address],
        None if is_loopback(host) => vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
        None => return Ok(lookup_host((host, port)).await?.collect()),
    };
    Ok(addresses.into_iter().map(|address| SocketAddr::new(address, port)).collect())
}

pub fn permitted(permit: &Permit, mut found: Vec<SocketAddr>) -> Result<Vec<SocketAddr>, Refusal> {
    found.retain(|address| permit.may_be_private || !is_private(address.ip()));
    if found.is_empty() {
        return Err(Refusal::blocked(private_refusal(&permit.target.host, permit.target.port)));
    }
    Ok(found)
}

/// The first address that answers.
pub async fn connect(addresses: Vec<SocketAddr>) -> io::Result<TcpStream> {
    let mut waiting = addresses.into_iter();
    let mut attempts = JoinSet::new();
    let mut failure = io::Error::other("it has no address");
    loop {
        if let Some(address) = waiting.next() {
            attempts.spawn(TcpStream::connect(address));
        }
        tokio::select! {
            attempt = attempts.join_next() => match attempt.transpose()? {
                Some(Ok(stream)) => return stream.set_nodelay(true).map(|()| stream),
                Some(Err(error)) => failure = error,
                None => return Err(failure),
            },
            () = sleep(HEAD_START), if waiting.len() > 0 => {}
        }
    }
}
