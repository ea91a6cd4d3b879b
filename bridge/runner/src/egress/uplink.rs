//! Makes the one link out of a sandbox's network: a veth pair, whose far end is a packet socket.
//!
//! A TUN device would do too, but many machines and containers let no ordinary user open one.

use std::io;
use std::net::IpAddr;
use std::os::fd::{AsRawFd, OwnedFd};

use bridge_wire::egress::gateway::{MTU, SANDBOX, SANDBOX_MAC, SANDBOX_V6};
use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with, sockopt};
use rustix::thread::{self, CapabilitySet};

use super::netlink::{Netlink, attribute};

/// The indexes of the two ends. They are high, since a new network may have tunnels' devices.
const NEAR: u32 = 100;
const FAR: u32 = 101;
const VETH_INFO_PEER: u16 = 1;
/// The kernel lowers this to what it allows.
const QUEUE_BYTES: usize = 8 << 20;

/// Links the network that this process is in, for which it needs `CAP_NET_ADMIN` and `CAP_NET_RAW`.
/// Each frame on the socket has a virtio header before it.
pub fn make() -> io::Result<OwnedFd> {
    let kernel = Netlink::open()?;
    let far = [link(FAR, 0), settings(b"gateway\0")].concat();
    let data = attribute(libc::IFLA_INFO_DATA, &attribute(VETH_INFO_PEER, &far));
    let kind = [attribute(libc::IFLA_INFO_KIND, b"veth"), data].concat();
    let hardware = attribute(libc::IFLA_ADDRESS, &SANDBOX_MAC);
    let info = attribute(libc::IFLA_LINKINFO, &kind);
    kernel.set(libc::RTM_NEWLINK, &[&link(NEAR, 0), &settings(b"eth0\0"), &hardware, &info])?;
    for end in [FAR, NEAR] {
        // Without ARP a frame bears its sender's own address, so the far end's stack ignores it.
        kernel.set(libc::RTM_SETLINK, &[&link(end, libc::IFF_UP | libc::IFF_NOARP)])?;
    }
    route_from(&kernel, SANDBOX.into())?;
    // The kernel may have no IPv6.
    _ = route_from(&kernel, SANDBOX_V6.into());
    // As in Docker, so that the runner can offer any port of the machine. An engine sets it itself.
    _ = std::fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
    tap(FAR)
}

/// Gives up the right to do that, for this process and all that it starts.
pub fn give_up_rights() -> io::Result<()> {
    let mut sets = thread::capabilities(None)?;
    for right in [CapabilitySet::NET_ADMIN, CapabilitySet::NET_RAW] {
        thread::remove_capability_from_bounding_set(right)?;
        for set in [&mut sets.effective, &mut sets.permitted, &mut sets.inheritable] {
            set.remove(right);
        }
    }
    Ok(thread::set_capabilities(None, sets)?)
}

/// An `ifinfomsg` that turns these flags on.
fn link(index: u32, flags: i32) -> Vec<u8> {
    [[0; 4], index.to_ne_bytes(), flags.to_ne_bytes(), flags.to_ne_bytes()].concat()
}

fn settings(name: &[u8]) -> Vec<u8> {
    let numbers = [
        (libc::IFLA_MTU, MTU as u32),
        (libc::IFLA_NUM_TX_QUEUES, 1),
        (libc::IFLA_NUM_RX_QUEUES, 1),
    ];
    let numbers = numbers.map(|(kind, value)| attribute(kind, &value.to_ne_bytes()));
    [attribute(libc::IFLA_IFNAME, name), numbers.concat()].concat()
}

/// Gives the near end this address, and the default route of its family.
fn route_from(kernel: &Netlink, address: IpAddr) -> io::Result<()> {
    let (family, octets) = match address {
        IpAddr::V4(address) => (libc::AF_INET as u8, address.octets().to_vec()),
        IpAddr::V6(address) => (libc::AF_INET6 as u8, address.octets().to_vec()),
    };
    let index = NEAR.to_ne_bytes();
    let head = [family, octets.len() as u8 * 8, libc::IFA_F_NODAD as u8, 0];
    kernel.set(libc::RTM_NEWADDR, &[&head, &index, &attribute(libc::IFA_LOCAL, &octets)])?;
    let kind = [libc::RT_TABLE_MAIN, libc::RTPROT_BOOT, libc::RT_SCOPE_LINK, libc::RTN_UNICAST];
    let device = attribute(libc::RTA_OIF, &index);
    kernel.set(libc::RTM_NEWROUTE, &[&[family, 0, 0, 0], &kind, &[0; 4], &device])
}

fn tap(index: u32) -> io::Result<OwnedFd> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = socket_with(AddressFamily::PACKET, SocketType::RAW, flags, None)?;
    sockopt::set_socket_recv_buffer_size(&socket, QUEUE_BYTES)?;
    sockopt::set_socket_send_buffer_size(&socket, QUEUE_BYTES)?;
    let address = libc::sockaddr_ll {
        sll_family: libc::AF_PACKET as u16,
        sll_protocol: (libc::ETH_P_ALL as u16).to_be(),
        sll_ifindex: index as i32,
        sll_hatype: 0,
        sll_pkttype: 0,
        sll_halen: 0,
        sll_addr: [0; 8],
    };
    let on: libc::c_int = 1;
    let fd = socket.as_raw_fd();
    // SAFETY: each pointer is to a value that outlives the call, and comes with that value's size.
    let failed = unsafe {
        libc::setsockopt(fd, libc::SOL_PACKET, libc::PACKET_VNET_HDR, (&raw const on).cast(), 4)
            != 0
            || libc::bind(fd, (&raw const address).cast(), size_of_val(&address) as u32) != 0
    };
    if failed { Err(io::Error::last_os_error()) } else { Ok(socket) }
}
