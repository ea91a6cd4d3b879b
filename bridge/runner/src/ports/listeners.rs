//! The TCP sockets that listen in this network, as the kernel lists them.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

const LISTENING: &str = "0A";

#[derive(Debug, PartialEq)]
pub struct Listener {
    pub address: IpAddr,
    pub port: u16,
    pub user: u32,
    pub inode: u64,
}

impl Listener {
    /// Whether it could take a connection to `target`. The kernel picks one of the highest rank.
    pub fn rank(&self, target: IpAddr) -> Option<u8> {
        match self.address {
            address if address == target => Some(2),
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) if target.is_ipv4() => Some(1),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Some(0),
            _ => None,
        }
    }
}

pub fn all() -> Vec<Listener> {
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().flat_map(File::open);
    // Listeners come first, and the connections after them may be many thousands.
    let listed = |table| BufReader::new(table).lines().skip(1).map_while(|line| parse(&line.ok()?));
    tables.flat_map(listed).collect()
}

/// None for a socket that is not listening.
fn parse(line: &str) -> Option<Listener> {
    let fields: Vec<_> = line.split_ascii_whitespace().collect();
    let [_, local, _, LISTENING, _, _, _, user, _, inode, ..] = fields[..] else { return None };
    let (address, port) = local.split_once(':')?;
    // The address is printed as 32-bit words, each in this machine's byte order.
    let mut bytes = Vec::new();
    for word in address.as_bytes().chunks(8) {
        bytes.extend(u32::from_str_radix(str::from_utf8(word).ok()?, 16).ok()?.to_ne_bytes());
    }
    let address = match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(octets) => IpAddr::from(octets),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(&bytes[..]).ok()?).to_canonical(),
    };
    let port = u16::from_str_radix(port, 16).ok()?;
    Some(Listener { address, port, user: user.parse().ok()?, inode: inode.parse().ok()? })
}
