//! The TCP stack that is the far end of a sandbox's connections, whatever address they are for.

use std::collections::HashMap;
use std::task::Waker;
use std::time::Duration;

use bridge_wire::egress::gateway::{GATEWAY, MTU};
use smoltcp::iface::{Config, Interface, PollResult, SocketHandle, SocketSet};
use smoltcp::phy::{self, Checksum, ChecksumCapabilities, DeviceCapabilities, Medium};
use smoltcp::socket::tcp::{Socket, SocketBuffer, State};
use smoltcp::time::Instant;
use smoltcp::wire::{HardwareAddress, IpCidr};

use crate::packets::Flow;
use crate::uplink::Uplink;

const MOST_CONNECTIONS: usize = 2048;
const RECEIVE_BYTES: usize = 192 << 10;
const SEND_BYTES: usize = 384 << 10;
/// How long a reset waits for the sandbox to take what was sent before it.
const BEFORE_RESET: Duration = Duration::from_secs(2);
/// Finds out that the sandbox's kernel has forgotten a connection.
const KEEP_ALIVE: Duration = Duration::from_secs(60);

/// What became of a connection's first segment.
pub enum Opening {
    /// Somebody must [accept](Stack::accept) or [refuse](Stack::refuse) it.
    New,
    Handled,
}

enum Stage {
    Undecided,
    Open(SocketHandle),
    /// Nobody reads or writes it any more. It is reset at that time, unless it has ended.
    Closing {
        socket: SocketHandle,
        is_orderly: bool,
        reset_at: Instant,
    },
}

pub struct Stack {
    pub uplink: Uplink,
    interface: Interface,
    sockets: SocketSet<'static>,
    flows: HashMap<Flow, Stage>,
    /// Wakes whoever [flushes](Self::flush).
    pub driver: Option<Waker>,
}

impl Stack {
    pub fn new(mut uplink: Uplink) -> Self {
        let mut config = Config::new(HardwareAddress::Ip);
        config.random_seed = u64::from_ne_bytes(bridge_runner::random());
        let mut device = Device { uplink: &mut uplink, arrived: None };
        let mut interface = Interface::new(config, &mut device, Instant::now());
        interface.update_ip_addrs(|all| all.extend([IpCidr::new(GATEWAY.into(), 32)]));
        interface.set_any_ip(true);
        let sockets = SocketSet::new(Vec::new());
        Self { uplink, interface, sockets, flows: HashMap::new(), driver: None }
    }

    /// A connection gets no answer until it is decided, so that a closed port reads as one.
    pub fn open(&mut self, flow: Flow, first: &[u8]) -> Opening {
        match self.flows.get(&flow) {
            Some(Stage::Undecided) => return Opening::Handled,
            Some(Stage::Closing { socket, .. }) => _ = self.sockets.remove(*socket),
            None if self.flows.len() < MOST_CONNECTIONS && flow.to.port() != 0 => {}
            Some(Stage::Open(_)) | None => {
                self.take(first);
                return Opening::Handled;
            }
        }
        self.flows.insert(flow, Stage::Undecided);
        Opening::New
    }

    pub fn accept(&mut self, flow: Flow, first: &[u8]) -> SocketHandle {
        // One whose handshake was reset listens again, and would take this connection.
        for stage in self.flows.values() {
            if let Stage::Open(other) | Stage::Closing { socket: other, .. } = stage {
                let other = self.sockets.get_mut::<Socket>(*other);
                other.is_listening().then(|| other.abort());
            }
        }
        let [received, sent] = [RECEIVE_BYTES, SEND_BYTES].map(|it| SocketBuffer::new(vec![0; it]));
        let mut socket = Socket::new(received, sent);
        socket.set_nagle_enabled(false);
        socket.set_ack_delay(None);
        socket.listen(flow.to).expect("the socket is new, and the port is not 0");
        let handle = self.sockets.add(socket);
        self.take(first);
        self.flows.insert(flow, Stage::Open(handle));
        self.socket(handle).set_keep_alive(Some(KEEP_ALIVE.into()));
        handle
    }

    /// With no socket to take it, the segment is answered by a reset.
    pub fn refuse(&mut self, flow: Flow, first: &[u8]) {
        self.flows.remove(&flow);
        self.take(first);
    }

    /// For a socket that is about to be used, which may give it something to send.
    pub fn socket(&mut self, handle: SocketHandle) -> &mut Socket<'static> {
        self.driver.take().into_iter().for_each(Waker::wake);
        self.sockets.get_mut(handle)
    }

    /// Ends a connection: as usual if its end has been sent, and otherwise by a reset.
    pub fn release(&mut self, flow: Flow, socket: SocketHandle, is_orderly: bool) {
        let reset_at = Instant::now() + BEFORE_RESET.into();
        self.flows.insert(flow, Stage::Closing { socket, is_orderly, reset_at });
        self.socket(socket);
    }

    pub fn take(&mut self, packet: &[u8]) {
        let mut device = Device { uplink: &mut self.uplink, arrived: Some(packet) };
        self.interface.poll_ingress_single(Instant::now(), &mut device, &mut self.sockets);
    }

    /// Sends all that is due, and says when more will be.
    pub fn flush(&mut self) -> Option<Duration> {
        let now = Instant::now();
        let has_closing = self.reset_the_due(now);
        let mut device = Device { uplink: &mut self.uplink, arrived: None };
        while self.interface.poll_egress(now, &mut device, &mut self.sockets) != PollResult::None {}
        self.flows.retain(|_, stage| {
            let Stage::Closing { socket, .. } = stage else { return true };
            let is_over = !self.sockets.get::<Socket>(*socket).is_open();
            is_over.then(|| self.sockets.remove(*socket)).is_none()
        });
        let timers = self.interface.poll_delay(now, &self.sockets).map(Duration::from);
        timers.into_iter().chain(has_closing.then_some(BEFORE_RESET)).min()
    }

    /// Says whether any connection is closing.
    fn reset_the_due(&mut self, now: Instant) -> bool {
        let mut has_closing = false;
        for stage in self.flows.values_mut() {
            let Stage::Closing { socket, is_orderly, reset_at } = stage else { continue };
            has_closing = true;
            let socket = self.sockets.get_mut::<Socket>(*socket);
            let has_unsent = socket.send_queue() > 0;
            if *is_orderly && has_unsent {
                // A slow reader must get all of it.
                *reset_at = now + BEFORE_RESET.into();
            }
            let is_settled = socket.state() != State::SynReceived && !has_unsent;
            if socket.is_open() && (now >= *reset_at || !*is_orderly && is_settled) {
                socket.abort();
            }
        }
        has_closing
    }
}

/// The uplink as smoltcp uses it, with the one packet that it is to take.
struct Device<'a> {
    uplink: &'a mut Uplink,
    arrived: Option<&'a [u8]>,
}

struct Arrived<'a>(&'a [u8]);

impl phy::Device for Device<'_> {
    type RxToken<'a>
        = Arrived<'a>
    where
        Self: 'a;
    type TxToken<'a>
        = &'a mut Uplink
    where
        Self: 'a;

    fn receive(&mut self, _: Instant) -> Option<(Arrived<'_>, &mut Uplink)> {
        Some((Arrived(self.arrived.take()?), self.uplink))
    }

    fn transmit(&mut self, _: Instant) -> Option<&mut Uplink> {
        Some(self.uplink)
    }

    fn capabilities(&self) -> DeviceCapabilities {
        let mut capabilities = DeviceCapabilities::default();
        capabilities.medium = Medium::Ip;
        capabilities.max_transmission_unit = MTU;
        capabilities.checksum = ChecksumCapabilities::default();
        capabilities.checksum.tcp = Checksum::None;
        capabilities
    }
}

impl phy::RxToken for Arrived<'_> {
    fn consume<R, F: FnOnce(&[u8]) -> R>(self, read: F) -> R {
        read(self.0)
    }
}

impl phy::TxToken for &mut Uplink {
    fn consume<R, F: FnOnce(&mut [u8]) -> R>(self, length: usize, fill: F) -> R {
        self.send(length, fill)
    }
}
