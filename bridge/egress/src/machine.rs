//! Which addresses are this machine's own, or those of the containers and guests that it runs.

use std::net::IpAddr;

use nix::ifaddrs::getifaddrs;
use nix::sys::socket::SockaddrStorage;

/// How the names begin of the bridges that Docker, Podman, libvirt, LXC and Incus make.
const GUEST_BRIDGES: [&str; 7] = ["docker", "podman", "cni", "virbr", "lxcbr", "lxdbr", "incusbr"];
/// Docker calls its other bridges `br-` and this many digits.
const DOCKER_DIGITS: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Machine,
    Guest,
    Elsewhere,
}

/// It asks the kernel each time, since addresses come and go. With no answer it fails closed.
pub fn place_of(address: IpAddr) -> Place {
    let address = address.to_canonical();
    let is_local = address.is_loopback() || address.is_unspecified();
    let Some(interfaces) = getifaddrs().ok().filter(|_| !is_local) else { return Place::Machine };
    let mut place = Place::Elsewhere;
    for interface in interfaces {
        let Some((own, mask)) = ip(interface.address).zip(ip(interface.netmask)) else { continue };
        if own == address {
            return Place::Machine;
        }
        if is_for_guests(&interface.interface_name) && is_in(address, own, mask) {
            place = Place::Guest;
        }
    }
    place
}

fn ip(address: Option<SockaddrStorage>) -> Option<IpAddr> {
    let address = address?;
    let four = address.as_sockaddr_in().map(|it| it.ip().into());
    four.or(address.as_sockaddr_in6().map(|it| it.ip().into()))
}

fn is_for_guests(interface: &str) -> bool {
    let is_id = |id: &str| id.len() == DOCKER_DIGITS && id.bytes().all(|it| it.is_ascii_hexdigit());
    interface.strip_prefix("br-").is_some_and(is_id)
        || GUEST_BRIDGES.iter().any(|start| interface.starts_with(start))
}

fn is_in(address: IpAddr, network: IpAddr, mask: IpAddr) -> bool {
    match (address, network, mask) {
        (IpAddr::V4(one), IpAddr::V4(other), IpAddr::V4(mask)) => one & mask == other & mask,
        (IpAddr::V6(one), IpAddr::V6(other), IpAddr::V6(mask)) => one & mask == other & mask,
        _ => false,
    }
}
