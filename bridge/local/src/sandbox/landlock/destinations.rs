//! Where a sandbox may connect to.

use std::fs;
use std::net::{IpAddr, SocketAddr};

use bridge_egress::{Place, place_of};
use bridge_runner::OwnListeners;
use bridge_wire::egress::Egress;
use rustix::io::{Errno, Result};

pub const DNS_PORT: u16 = 53;

pub struct Destinations {
    reach: Vec<u16>,
    listeners: OwnListeners,
}

impl Destinations {
    pub fn new(reach: &[u16]) -> Self {
        Self { reach: reach.into(), listeners: OwnListeners::default() }
    }

    pub fn admit(&self, destination: SocketAddr) -> Result<()> {
        let address = destination.ip().to_canonical();
        let port = destination.port();
        if address.is_loopback() && self.reach.contains(&port)
            || port == DNS_PORT && is_name_server(address)
        {
            return Ok(());
        }
        match place_of(address) {
            Place::Elsewhere if Egress::open().admits(address) => Ok(()),
            Place::Elsewhere => Err(Errno::NETUNREACH),
            Place::Machine if self.listeners.take(address, port) => Ok(()),
            // A program that waits for its own server to start expects this error.
            Place::Machine | Place::Guest => Err(Errno::CONNREFUSED),
        }
    }
}

fn is_name_server(address: IpAddr) -> bool {
    let settings = fs::read_to_string("/etc/resolv.conf").unwrap_or_default();
    let mut servers = settings.lines().filter_map(|line| line.strip_prefix("nameserver"));
    servers.any(|it| it.trim().parse() == Ok(address))
}
