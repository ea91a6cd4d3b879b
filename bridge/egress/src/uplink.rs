//! Sends packets to a sandbox.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use bridge_wire::egress::gateway::{MTU, SANDBOX_MAC};
use smoltcp::phy::ChecksumCapabilities;
use smoltcp::wire::{IpProtocol, IpRepr, UDP_HEADER_LEN, UdpPacket, UdpRepr};
use tokio::io::unix::AsyncFd;

use crate::packets::{Flow, HEAD_BYTES, LONGEST_FRAME, VIRTIO_BYTES};

const NEEDS_CHECKSUM: u8 = 1;
const TCP_CHECKSUM_OFFSET: u16 = 16;
const HOP_LIMIT: u8 = 64;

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
