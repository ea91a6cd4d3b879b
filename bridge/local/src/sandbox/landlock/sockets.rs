//! Makes a sandbox's TCP sockets and connects them, since Landlock knows ports but not addresses.
//!
//! A default Docker container does not let one process take another's descriptor. So the keeper makes
//! each socket, and holds a copy until it connects, listens or is closed.

use std::collections::HashMap;
use std::fs;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6};
use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use libc::{AF_INET, AF_INET6, AF_NETLINK, AF_UNIX, SOCK_DGRAM, SOCK_STREAM};
use rustix::fs::OFlags;
use rustix::io::{Errno, Result};
use rustix::net::{AddressFamily, SocketFlags, SocketType};

use super::call::{Answer, Call, number_in};
use super::destinations::Destinations;
use super::ruleset::Abi;

/// How long the keeper's copy may outlive a socket that was closed unused.
pub const SWEEP_INTERVAL: Duration = Duration::from_millis(200);
// These leave the keeper some descriptors under the usual limit of 1024.
const MOST_HELD: usize = 512;
const MOST_WAITING: usize = 256;

struct Held {
    socket: OwnedFd,
    /// The process that asked for it, and the number that it was given.
    process: u32,
    number: RawFd,
}

pub struct Sockets {
    abi: Abi,
    /// None if the sandbox shares the machine's network.
    destinations: Option<Destinations>,
    /// By inode.
    held: HashMap<u64, Held>,
    swept: Instant,
    /// Each thread that waits for a connection has a clone.
    waiting: Arc<()>,
}

impl Sockets {
    pub fn new(abi: Abi, destinations: Option<Destinations>) -> Self {
        Self {
            abi,
            destinations,
            held: HashMap::new(),
            swept: Instant::now(),
            waiting: Arc::new(()),
        }
    }

    pub fn create(&mut self, call: &Call) -> Result<Answer> {
        let kind = call.integer(1) & !(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK);
        let is_shared = self.destinations.is_none();
        match (call.integer(0), kind, call.integer(2)) {
            (AF_INET | AF_INET6, SOCK_STREAM, 0 | libc::IPPROTO_TCP) if is_shared => {}
            (AF_INET | AF_INET6, SOCK_STREAM, 0 | libc::IPPROTO_TCP) => return self.make(call),
            (AF_INET | AF_INET6, SOCK_DGRAM, 0 | libc::IPPROTO_UDP)
                if is_shared || self.abi.judges_udp() => {}
            (AF_INET | AF_INET6, ..) => return Err(Errno::PROTONOSUPPORT),
            (AF_UNIX, ..) if self.abi.judges_unix_paths() => {}
            // Programs list the machine's addresses with this.
            (AF_NETLINK, _, libc::NETLINK_ROUTE) => {}
            _ => return Err(Errno::AFNOSUPPORT),
        }
        Ok(Answer::Proceed)
    }

    fn make(&mut self, call: &Call) -> Result<Answer> {
        if self.held.len() >= MOST_HELD {
            self.sweep();
        }
        if self.held.len() >= MOST_HELD {
            return Err(Errno::NOBUFS);
        }
        let family = AddressFamily::from_raw(call.integer(0) as _);
        let asked = SocketFlags::from_bits_retain(call.integer(1) as _);
        let flags = asked & SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
        let socket = rustix::net::socket_with(family, SocketType::STREAM, flags, None)?;
        let inode = rustix::fs::fstat(&socket)?.st_ino;
        let process =
            number_in(&format!("/proc/{}/status", call.thread), "Tgid:").ok_or(Errno::NOBUFS)?;
        let number = call.give(socket.as_fd(), asked.contains(SocketFlags::CLOEXEC))?;
        self.held.insert(inode, Held { socket, process, number });
        Ok(Answer::Elsewhere)
    }

    /// Programs find a free port by binding a socket and closing it, so no copy may still hold that.
    pub fn bind(&mut self) -> Answer {
        self.sweep();
        Answer::Proceed
    }

    pub fn listen(&mut self, call: &Call) -> Answer {
        if let Some(inode) = inode_at(call.descriptor(call.integer(0))) {
            self.held.remove(&inode);
        }
        Answer::Proceed
    }

    pub fn connect(&mut self, call: &Call) -> Result<Answer> {
        let link = call.descriptor(call.integer(0));
        let Some((destinations, inode)) = self.destinations.as_ref().zip(inode_at(&link)) else {
            return Ok(Answer::Proceed);
        };
        if !self.held.contains_key(&inode) {
            // Whatever the descriptor is by then, Landlock lets no TCP socket connect.
            return if is_tcp(&link) { Err(progress(inode)) } else { Ok(Answer::Proceed) };
        }
        let destination = read_destination(call)?;
        call.confirm()?;
        destinations.admit(destination)?;
        let Held { socket, .. } = self.held.remove(&inode).ok_or(Errno::BADF)?;
        let is_blocking = !rustix::fs::fcntl_getfl(&socket)?.contains(OFlags::NONBLOCK);
        if Arc::strong_count(&self.waiting) > MOST_WAITING {
            return Err(Errno::AGAIN);
        }
        let connect = move || rustix::net::connect(socket, &destination).map(|()| Answer::Done);
        if !is_blocking {
            return connect();
        }
        let call = call.clone();
        let waiting = self.waiting.clone();
        let wait = move || {
            call.answer(connect());
            drop(waiting);
        };
        thread::Builder::new().spawn(wait).map(|_| Answer::Elsewhere).map_err(|_| Errno::AGAIN)
    }

    pub fn holds_any(&self) -> bool {
        !self.held.is_empty()
    }

    pub fn sweep_if_due(&mut self) {
        if self.swept.elapsed() >= SWEEP_INTERVAL {
            self.sweep();
        }
    }

    /// Closes the copies of sockets that their processes have closed.
    fn sweep(&mut self) {
        self.held.retain(|inode, Held { process, number, .. }| {
            let folder = format!("/proc/{process}/fd");
            let mut all = std::iter::once(&folder).flat_map(fs::read_dir).flatten().flatten();
            inode_at(format!("{folder}/{number}")) == Some(*inode)
                || all.any(|entry| inode_at(entry.path()) == Some(*inode))
        });
        self.swept = Instant::now();
    }
}

fn inode_at(link: impl AsRef<Path>) -> Option<u64> {
    let name = fs::read_link(link).ok()?;
    name.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()
}

fn is_tcp(link: &str) -> bool {
    let mut name = [0; 32];
    rustix::fs::getxattr(link, "system.sockprotoname", &mut name).is_ok()
        && name.starts_with(b"TCP")
}

/// Some programs call `connect` again to learn how the first call went.
fn progress(inode: u64) -> Errno {
    const SYN_SENT: &str = "02";
    let inode = inode.to_string();
    for table in ["/proc/net/tcp", "/proc/net/tcp6"].iter().flat_map(fs::read_to_string) {
        let mut rows = table.lines().map(str::split_whitespace);
        if let Some(mut row) = rows.find(|row| row.clone().nth(9) == Some(&inode)) {
            return if row.nth(3) == Some(SYN_SENT) { Errno::ALREADY } else { Errno::ISCONN };
        }
    }
    Errno::CONNREFUSED
}

/// The kernel takes an unspecified address for one of this machine's, so it is made the loopback.
fn read_destination(call: &Call) -> Result<SocketAddr> {
    let mut bytes = [0; size_of::<libc::sockaddr_in6>()];
    let length = usize::try_from(call.integer(2)).map_err(|_| Errno::INVAL)?.min(bytes.len());
    call.read(call.arguments[1], &mut bytes[..length])?;
    let port = u16::from_be_bytes([bytes[2], bytes[3]]);
    match (u16::from_ne_bytes([bytes[0], bytes[1]]).into(), length) {
        (AF_INET, 16..) => {
            let address = Ipv4Addr::new(bytes[4], bytes[5], bytes[6], bytes[7]);
            Ok((if address.is_unspecified() { Ipv4Addr::LOCALHOST } else { address }, port).into())
        }
        (AF_INET6, 24..) => {
            let address = match Ipv6Addr::from(std::array::from_fn::<u8, 16, _>(|at| bytes[8 + at]))
            {
                Ipv6Addr::UNSPECIFIED => Ipv6Addr::LOCALHOST,
                it if it.to_canonical().is_unspecified() => Ipv4Addr::LOCALHOST.to_ipv6_mapped(),
                it => it,
            };
            Ok(SocketAddrV6::new(address, port, 0, 0).into())
        }
        (AF_INET | AF_INET6, _) => Err(Errno::INVAL),
        _ => Err(Errno::AFNOSUPPORT),
    }
}
