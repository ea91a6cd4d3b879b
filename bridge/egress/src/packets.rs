//! The frames on a sandbox's uplink: what each one is, and how to send one back.

use std::net::{IpAddr, SocketAddr};
use std::os::fd::OwnedFd;
use std::sync::Arc;

use bridge_wire::egress::gateway::{MTU, SANDBOX_MAC};
use smoltcp::phy::ChecksumCapabilities;
use smoltcp::wire::{
    IpProtocol, IpRepr, Ipv4Packet, Ipv6Packet, TcpPacket, UDP_HEADER_LEN, UdpPacket, UdpRepr,
};
use tokio::io::unix::AsyncFd;

const VIRTIO_BYTES: usize = 10;
/// A virtio header and an Ethernet header come before each packet.
pub const HEAD_BYTES: usize = VIRTIO_BYTES + 14;
/// The kernel joins segments into packets of up to 64 KiB, whatever the link's limit.
pub const LONGEST_FRAME: usize = HEAD_BYTES + (65 << 10);
const NEEDS_CHECKSUM: u8 = 1;
const TCP_CHECKSUM_OFFSET: u16 = 16;
const HOP_LIMIT: u8 = 64;

/// The two ends of a connection, as the sandbox sees them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Flow {
    pub from: SocketAddr,
    pub to: SocketAddr,
}

pub enum Arrival<'a> {
    /// `opens` is whether it is the first of a connection.
    Segment {
        flow: Flow,
        opens: bool,
        packet: &'a [u8],
    },
    Datagrams {
        flow: Flow,
        payloads: std::slice::Chunks<'a, u8>,
    },
}

/// None for anything but a whole packet of TCP or UDP.
pub fn read(frame: &[u8]) -> Option<Arrival<'_>> {
    let (head, packet) = frame.split_at_checked(HEAD_BYTES)?;
    let (from, to, protocol, payload): (IpAddr, IpAddr, _, _) = match packet.first()? >> 4 {
        4 => {
            let ip = Ipv4Packet::new_checked(packet).ok();
            let ip = ip.filter(|it| !it.more_frags() && it.frag_offset() == 0)?;
            (ip.src_addr().into(), ip.dst_addr().into(), ip.next_header(), ip.payload())
        }
        6 => {
            let ip = Ipv6Packet::new_checked(packet).ok()?;
            (ip.src_addr().into(), ip.dst_addr().into(), ip.next_header(), ip.payload())
        }
        _ => return None,
    };
    let flow = |source, target| Flow { from: (from, source).into(), to: (to, target).into() };
    match protocol {
        IpProtocol::Tcp => {
            let tcp = TcpPacket::new_checked(payload).ok()?;
            let opens = tcp.syn() && !tcp.ack();
            Some(Arrival::Segment { flow: flow(tcp.src_port(), tcp.dst_port()), opens, packet })
        }
        IpProtocol::Udp => {
            let udp = UdpPacket::new_checked(payload).ok()?;
            // A program may hand over many datagrams of one size at once.
            let size = match u16::from_le_bytes([head[4], head[5]]) {
                0 => usize::MAX,
                size => size.into(),
            };
            let flow = flow(udp.src_port(), udp.dst_port());
            Some(Arrival::Datagrams { flow, payloads: udp.payload().chunks(size) })
        }
        _ => None,
    }
}

pub struct Uplink {
    socket: Arc<AsyncFd<OwnedFd>>,
    frame: Vec<u8>,
}

impl Uplink {
    pub fn new(socket: Arc<AsyncFd<OwnedFd>>) -> Self {
        Self { socket, frame: vec![0; LONGEST_FRAME] }
    }

    /// Sends the packet that `fill` writes. One that finds no room is lost, as on any link.
    pub fn send<T>(&mut self, length: usize, fill: impl FnOnce(&mut [u8]) -> T) -> T {
        let frame = &mut self.frame[..HEAD_BYTES + length];
        let (head, packet) = frame.split_at_mut(HEAD_BYTES);
        let filled = fill(packet);
        let (ether_type, header_bytes, protocol): (u16, u16, _) = match packet[0] >> 4 {
            4 => (0x0800, 20, packet[9]),
            _ => (0x86dd, 40, packet[6]),
        };
        head.fill(0);
        if IpProtocol::from(protocol) == IpProtocol::Tcp {
            // The kernel takes such a segment on trust, which spares both sides the sum.
            head[0] = NEEDS_CHECKSUM;
            head[6..8].copy_from_slice(&(14 + header_bytes).to_le_bytes());
            head[8..10].copy_from_slice(&TCP_CHECKSUM_OFFSET.to_le_bytes());
        }
        head[VIRTIO_BYTES..][..6].copy_from_slice(&SANDBOX_MAC);
        head[HEAD_BYTES - 2..].copy_from_slice(&ether_type.to_be_bytes());
        _ = rustix::io::write(&*self.socket, frame);
        filled
    }

    /// Sends a datagram back along a flow.
    pub fn reply(&mut self, Flow { from, to }: Flow, payload: &[u8]) {
        let source = to.ip().into();
        let target = from.ip().into();
        let length = UDP_HEADER_LEN + payload.len();
        let ip = IpRepr::new(source, target, IpProtocol::Udp, length, HOP_LIMIT);
        if ip.buffer_len() > MTU {
            return;
        }
        let sums = ChecksumCapabilities::default();
        self.send(ip.buffer_len(), |packet| {
            ip.emit(&mut *packet, &sums);
            let mut udp = UdpPacket::new_unchecked(&mut packet[ip.header_len()..]);
            let ports = UdpRepr { src_port: to.port(), dst_port: from.port() };
            let copy = |place: &mut [u8]| place.copy_from_slice(payload);
            ports.emit(&mut udp, &source, &target, payload.len(), copy, &sums);
        });
    }
}
