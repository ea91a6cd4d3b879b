//! Which local port leads where, and listening on it.

use std::io::{self, ErrorKind as Io};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::str::FromStr;
use std::task::{Context, Poll};

use bridge_wire::preview::check_port;
use host_runtime::{Error, ErrorKind, Result};
use tokio::net::{TcpListener, TcpSocket, TcpStream};

const BACKLOG: u32 = 1024;
/// How many free ports of 127.0.0.1 are tried, to find one that is free on ::1 too.
const ATTEMPTS: usize = 16;

/// A local port and a sandbox's, written `[LOCAL:]PORT`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ports {
    /// 0 for any that is free.
    pub local: u16,
    pub remote: u16,
}

impl FromStr for Ports {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let (local, remote) = text.split_once(':').unwrap_or((text, text));
        let (Ok(local), Ok(remote)) = (local.parse(), remote.parse()) else {
            return Err("give a port from 1 to 65535, such as 3000, or LOCAL:PORT, such as \
                        8080:3000; both ends are always on loopback"
                .into());
        };
        check_port(remote).map(|()| Self { local, remote })
    }
}

/// A port of 127.0.0.1, and the same of ::1 on a machine that has that.
#[derive(Debug)]
pub struct Listener {
    ports: Ports,
    sockets: Vec<TcpListener>,
}

impl Listener {
    /// Call it inside a Tokio runtime.
    pub fn bind(Ports { local, remote }: Ports) -> Result<Self> {
        let attempts = if local == 0 { ATTEMPTS } else { 1 };
        let bound = (1..attempts)
            .fold(listen_on_both(local), |bound, _| bound.or_else(|_| listen_on_both(local)));
        let (local, sockets) = bound.map_err(|error| {
            let (code, cause) = match error.kind() {
                Io::AddrInUse => ("port_in_use", "is in use".to_owned()),
                _ => ("port_refused", format!("can't be listened on: {error}")),
            };
            let message = format!("port {local} of this machine {cause}");
            Error::new(ErrorKind::InvalidRequest, code, message)
                .with_hint(format!("write LOCAL:{remote} for another, or 0:{remote} for any"))
        })?;
        Ok(Self { ports: Ports { local, remote }, sockets })
    }

    /// Its `local` is never 0.
    pub fn ports(&self) -> Ports {
        self.ports
    }

    pub(super) fn poll_accept(&self, context: &mut Context) -> Poll<io::Result<TcpStream>> {
        let mut polls = self.sockets.iter().map(|socket| socket.poll_accept(context));
        polls.find(Poll::is_ready).unwrap_or(Poll::Pending).map_ok(|(stream, _)| stream)
    }
}

fn listen_on_both(port: u16) -> io::Result<(u16, Vec<TcpListener>)> {
    let first = listen(Ipv4Addr::LOCALHOST.into(), port)?;
    let port = first.local_addr()?.port();
    match listen(Ipv6Addr::LOCALHOST.into(), port) {
        Ok(second) => Ok((port, vec![first, second])),
        // `localhost` would lead some clients to that other server.
        Err(error) if error.kind() == Io::AddrInUse => Err(error),
        Err(_) => Ok((port, vec![first])),
    }
}

fn listen(address: IpAddr, port: u16) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(SocketAddr::new(address, port))?;
    socket.listen(BACKLOG)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ports_are_one_number_or_two_and_never_the_runners() {
        for (text, local, remote) in [("80", 80, 80), ("0:80", 0, 80), ("8420:65535", 8420, 65535)]
        {
            assert_eq!(text.parse(), Ok(Ports { local, remote }));
        }
        for text in ["", "0", "80:0", "8420", "1:8420", "65536", ":80", "80:", "0.0.0.0:80:80"] {
            assert!(text.parse::<Ports>().is_err(), "{text}");
        }
    }
}
