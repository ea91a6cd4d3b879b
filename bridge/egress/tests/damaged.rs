//! Damaged frames and queries, sent to a gateway that allows nothing and so connects nowhere.
#![cfg(target_os = "linux")]

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bridge_egress::{Authority, Gateway, Route};
use bridge_wire::egress::gateway::{GATEWAY, Rules, SANDBOX, SANDBOX_V6};
use fastrand::Rng;
use simple_dns::Packet;
use smoltcp::phy::ChecksumCapabilities;
use smoltcp::wire::{IpAddress, IpProtocol, IpRepr, Ipv4Packet, UdpPacket};
use tokio::net::UnixDatagram;
use tokio::time::timeout;

/// A virtio header and an Ethernet header.
const HEAD_BYTES: usize = 24;
const PATIENCE: Duration = Duration::from_secs(120);
const QUERY: &[u8] = b"id\x01\0\0\x01\0\0\0\0\0\0\x03www\x07example\0\0\x01\0\x01";
/// The port from which the question that ends each round is asked.
const ROUND_PORT: u16 = 0xabcd;

/// The gateway serves in tasks, whose panics would pass unseen.
static HAS_PANICKED: AtomicBool = AtomicBool::new(false);

fn frame(from: IpAddress, to: IpAddress, protocol: IpProtocol, payload: &[u8]) -> Vec<u8> {
    let ip = IpRepr::new(from, to, protocol, payload.len(), 64);
    let mut header = vec![0; ip.header_len()];
    ip.emit(&mut header[..], &ChecksumCapabilities::default());
    [&[0; HEAD_BYTES][..], &header, payload].concat()
}

fn question(port: u16, query: &[u8]) -> Vec<u8> {
    let header = [port, 53, 8 + query.len() as u16, 0].map(u16::to_be_bytes).concat();
    frame(SANDBOX.into(), GATEWAY.into(), IpProtocol::Udp, &[&header, query].concat())
}

/// There are few ports and sequence numbers, so that segments meet connections.
fn segment(rng: &mut Rng) -> Vec<u8> {
    let ports = [rng.u16(..4), rng.choice([0, 22, 53, 80, 443]).unwrap()].map(u16::to_be_bytes);
    let numbers = [rng.u32(..3), rng.u32(..)].map(u32::to_be_bytes);
    let flags = rng.choice([0x02, 0x02, 0x04, 0x10, 0x11, 0x12]).unwrap();
    let rest = [0x60, flags, 0xff, 0xff, 0, 0, 0, 0, 2, 4, rng.u8(..), rng.u8(..)];
    let payload =
        [&ports.concat()[..], &numbers.concat(), &rest, &QUERY[..rng.usize(..9)]].concat();
    match rng.bool() {
        true => frame(SANDBOX.into(), GATEWAY.into(), IpProtocol::Tcp, &payload),
        false => frame(SANDBOX_V6.into(), SANDBOX_V6.into(), IpProtocol::Tcp, &payload),
    }
}

fn damaged(rng: &mut Rng, mut bytes: Vec<u8>) -> Vec<u8> {
    for _ in 0..rng.usize(..4) {
        let at = rng.usize(..bytes.len());
        let any = rng.u8(..);
        bytes[at] = rng.choice([0, 1, 0xc0, 0xff, any, any]).unwrap();
    }
    bytes.truncate(rng.usize(1..bytes.len() * 8));
    bytes
}

/// The port that a frame is for, and its payload, if it is a datagram of IPv4.
fn datagram(frame: &[u8]) -> Option<(u16, &[u8])> {
    let ip = Ipv4Packet::new_checked(&frame[HEAD_BYTES..]).ok();
    let ip = ip.filter(|it| it.version() == 4 && it.next_header() == IpProtocol::Udp)?;
    let udp = UdpPacket::new_checked(ip.payload()).unwrap();
    Some((udp.dst_port(), udp.payload()))
}

/// Sends each frame, checks that a sound question is still answered after it, and returns the
/// datagrams that came back before that answer.
async fn replies_to(frames: impl Iterator<Item = Vec<u8>>) -> Vec<Vec<Vec<u8>>> {
    let usual = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        HAS_PANICKED.store(true, Ordering::Relaxed);
        usual(panic);
    }));
    let (sandbox, uplink) = UnixDatagram::pair().unwrap();
    let gateway = Gateway::new(uplink.into_std().unwrap().into(), Route::of_machine()).unwrap();
    let authority = Authority::from_key(&Authority::new_key().unwrap()).unwrap();
    gateway.enforce(Rules::default(), Some(authority));
    let rounds = async {
        let mut all = Vec::new();
        let mut buffer = vec![0; 1 << 17];
        for frame in frames {
            sandbox.send(&frame).await.unwrap();
            sandbox.send(&question(ROUND_PORT, QUERY)).await.unwrap();
            let mut replies = Vec::new();
            loop {
                let length = sandbox.recv(&mut buffer).await.unwrap();
                match datagram(&buffer[..length]) {
                    Some((ROUND_PORT, _)) => break,
                    other => replies.extend(other.map(|(_, reply)| reply.to_vec())),
                }
            }
            assert!(!HAS_PANICKED.load(Ordering::Relaxed), "after {frame:02x?}");
            all.push(replies);
        }
        all
    };
    tokio::select! {
        all = timeout(PATIENCE, rounds) => all.expect("the gateway stopped answering"),
        never = gateway.serve() => never,
    }
}

#[tokio::test]
async fn no_frame_stops_the_gateway() {
    let mut rng = Rng::with_seed(1);
    let frames = (0..10_000).map(|_| {
        let sound = if rng.u8(..4) == 0 { question(1, QUERY) } else { segment(&mut rng) };
        damaged(&mut rng, sound)
    });
    assert!(replies_to(frames).await.concat().len() > 100);
}

#[tokio::test]
async fn an_answer_repeats_its_question_and_each_query_that_a_library_can_read_has_one() {
    let mut rng = Rng::with_seed(2);
    let queries = Vec::from_iter((0..10_000).map(|_| damaged(&mut rng, QUERY.into())));
    let replies = replies_to(queries.iter().map(|query| question(1, query))).await;
    for (query, replies) in queries.iter().zip(replies) {
        let [reply] = &replies[..] else {
            // A name may point into the header, which no client makes it do.
            let is_plain = query.len() == QUERY.len()
                && query[2..6] == QUERY[2..6]
                && query.ends_with(b"\0\x01")
                && query[12..].iter().all(|byte| *byte < 0xc0);
            let is_sound = is_plain && Packet::parse(query).is_ok();
            assert!(replies.is_empty() && !is_sound, "{query:02x?}");
            continue;
        };
        // An address takes 16 bytes, since its name is a pointer.
        let question = &reply[12..reply.len() - 16 * usize::from(reply[7])];
        assert!(reply[..2] == query[..2] && query[12..].starts_with(question), "{query:02x?}");
    }
}
