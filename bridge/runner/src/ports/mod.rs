//! The sandbox's TCP ports: which are listening, which a client may reach, and connecting to one.

mod listeners;

use std::collections::{BTreeSet, HashSet};
use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::{Mutex, OnceLock};

use bridge_wire::preview::check_port;
use tokio::net::TcpStream;

use self::listeners::Listener;
use crate::egress::is_relayed;
use crate::lock::lock;
use crate::process::tree;

const LOOPBACK: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

pub struct Ports {
    /// Whether the loopback is the machine's, where the bridge and other leases listen too.
    shared: bool,
    /// The one on which the runner answers its bridge, if it has one.
    pub own: OnceLock<u16>,
    listeners: OwnListeners,
}

impl Ports {
    pub fn new(shared: bool) -> Self {
        Self { shared, own: OnceLock::new(), listeners: OwnListeners::default() }
    }

    /// Says what, if anything, keeps every client from this port.
    pub fn check(&self, port: u16) -> Result<(), String> {
        check_port(port)?;
        match self.own.get() == Some(&port) || is_relayed(port) {
            true => Err(format!("port {port} is the sandbox's runner's own")),
            false => Ok(()),
        }
    }

    /// The ports on which the sandbox's processes take connections from its loopback, in order.
    pub fn listening(&self) -> Vec<u16> {
        let held = tree::sockets();
        let user = rustix::process::geteuid().as_raw();
        // The descriptors of another user's process, such as a database's, can't be read.
        let is_own = |it: &Listener| held.contains(&it.inode) || !self.shared && it.user != user;
        let is_local = |it: &Listener| LOOPBACK.iter().any(|target| it.rank(*target).is_some());
        let found = listeners::all().into_iter().filter(|it| is_own(it) && is_local(it));
        let ports: BTreeSet<_> = found.map(|it| it.port).collect();
        ports.into_iter().filter(|port| self.check(*port).is_ok()).collect()
    }

    /// Connects to a port on the loopback, or says why not.
    pub async fn dial(&self, port: u16) -> Result<TcpStream, String> {
        let mut problem = format!("nothing in the sandbox is listening on port {port}");
        for address in self.addresses(port) {
            match TcpStream::connect((address, port)).await {
                // With no listener, the kernel may give a socket that very port and join it to itself.
                Ok(socket) if socket.local_addr().ok() == Some((address, port).into()) => {}
                Ok(socket) => {
                    let _ = socket.set_nodelay(true);
                    return Ok(socket);
                }
                // Many sandboxes have no IPv6, which is not worth a mention.
                Err(error) if error.kind() == ErrorKind::ConnectionRefused || address.is_ipv6() => {
                }
                Err(error) => problem = format!("port {port} can't be reached: {error}"),
            }
        }
        Err(problem)
    }

    /// The loopback addresses at which this port can only be the sandbox's own.
    fn addresses(&self, port: u16) -> Vec<IpAddr> {
        if !self.shared {
            return LOOPBACK.into();
        }
        LOOPBACK.into_iter().filter(|address| self.listeners.take(*address, port)).collect()
    }
}

/// Tells the sockets on which this process's descendants listen from the rest of the machine's.
#[derive(Default)]
pub struct OwnListeners {
    /// The inodes of the sockets that they held at the last look.
    held: Mutex<HashSet<u64>>,
}

impl OwnListeners {
    /// Whether a connection to this address of the machine could only reach one of them.
    pub fn take(&self, address: IpAddr, port: u16) -> bool {
        let mut listeners = listeners::all();
        listeners.retain(|it| it.port == port && it.rank(address).is_some());
        let mut held = lock(&self.held);
        if listeners.iter().any(|it| !held.contains(&it.inode)) {
            *held = tree::sockets();
        }
        let best = listeners.iter().filter_map(|it| it.rank(address)).max();
        let mut chosen = listeners.iter().filter(|it| it.rank(address) == best);
        best.is_some() && chosen.all(|it| held.contains(&it.inode))
    }
}
