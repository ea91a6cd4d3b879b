//! Reads the frames that arrive on a sandbox's uplink.

use std::net::{IpAddr, SocketAddr};

use smoltcp::wire::{IpProtocol, Ipv4Packet, Ipv6Packet, TcpPacket, UdpPacket};

pub const VIRTIO_BYTES: usize = 10;
/// A virtio header and an Ethernet header come before each packet.
pub const HEAD_BYTES: usize = VIRTIO_BYTES + 14;
/// The kernel joins segments into packets of up to 64 KiB, whatever the link's limit.
pub const LONGEST_FRAME: usize = HEAD_BYTES + (65 << 10);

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
        payloads: Vec<&'a [u8]>,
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
            let payloads = match udp.payload() {
                empty @ [] => vec![empty],
                joined => joined.chunks(size).collect(),
            };
            Some(Arrival::Datagrams { flow, payloads })
        }
        _ => None,
    }
}
