//! Ports on the sandbox's loopback that lead to the bridge's proxy.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bridge_wire::egress::{HostPattern, address_of};
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional_with_sizes};
use tokio::net::{TcpListener, TcpStream, UnixStream};
use tokio::sync::{Semaphore, watch};
use tokio::time::sleep;

use crate::lock::lock;

const LOCALHOST: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
/// Always the same, so that a tool's saved settings hold after a wake. The network is the sandbox's own.
pub const PROXY: SocketAddr = SocketAddr::new(LOCALHOST, 8421);
const COPY_BYTES: usize = 128 << 10;
/// More than the proxy takes, so that it is the one to say that there are too many.
static ROOM: Semaphore = Semaphore::const_new(640);
/// How long a connection waits for a bridge that is restarting.
const RESTART: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(50);

/// The host of the bridge's machine that each listener leads to; none for the proxy itself.
/// Dropping the sender closes the listener.
static LISTENERS: Mutex<BTreeMap<SocketAddr, watch::Sender<Option<String>>>> =
    Mutex::new(BTreeMap::new());

/// Listens at [`PROXY`] and at the port of each of `forwards`, and nowhere else.
pub fn listen(socket: &Path, forwards: &[HostPattern]) -> io::Result<()> {
    let mut wanted = BTreeMap::from([(PROXY, None)]);
    for forward in forwards {
        let address = address_of(forward.host()).unwrap_or(LOCALHOST);
        for port in forward.port().map_or(vec![80, 443], |port| vec![port]) {
            let host = format!("{}:{port}", forward.host());
            wanted.entry(SocketAddr::new(address, port)).or_insert(Some(host));
        }
    }
    let mut listeners = lock(&LISTENERS);
    listeners.retain(|address, _| wanted.contains_key(address));
    for (address, host) in wanted {
        if let Some(listener) = listeners.get(&address) {
            listener.send_replace(host);
            continue;
        }
        match bridge_http::listen(address) {
            Ok((listener, _)) => {
                let (sender, host) = watch::channel(host);
                tokio::spawn(accept(listener, socket.to_owned(), host));
                listeners.insert(address, sender);
            }
            Err(error) if address == PROXY => return Err(error),
            // A server of the sandbox's own has the port, and the proxy still leads to the other.
            Err(_) => {}
        }
    }
    Ok(())
}

/// Whether this port leads out, and so is not the sandbox's own.
pub fn is_relayed(port: u16) -> bool {
    lock(&LISTENERS).keys().any(|address| address.port() == port)
}

async fn accept(listener: TcpListener, socket: PathBuf, mut host: watch::Receiver<Option<String>>) {
    let socket: Arc<Path> = socket.into();
    loop {
        let next = async { (ROOM.acquire().await, listener.accept().await) };
        tokio::select! {
            changed = host.changed() => if changed.is_err() { return },
            (place, accepted) = next => match accepted {
                Ok((client, _)) => {
                    let relaying = relay(client, socket.clone(), host.borrow().clone());
                    tokio::spawn(async move { drop((relaying.await, place)) });
                }
                Err(_) => sleep(PAUSE).await,
            },
        }
    }
}

async fn relay(mut client: TcpStream, socket: Arc<Path>, host: Option<String>) -> io::Result<()> {
    let started = Instant::now();
    let mut proxy = loop {
        match UnixStream::connect(&socket).await {
            Err(_) if started.elapsed() < RESTART => sleep(PAUSE).await,
            connected => break connected?,
        }
    };
    if let Some(host) = host {
        proxy.write_all(format!("CONNECT {host} HTTP/1.1\r\n\r\n").as_bytes()).await?;
        // A byte at a time, since what follows the head is the host's.
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            head.push(proxy.read_u8().await?);
        }
        if !head.starts_with(b"HTTP/1.1 200") {
            // To the client, a host that can't be reached is one that closes at once.
            return client.set_zero_linger();
        }
    }
    copy_bidirectional_with_sizes(&mut client, &mut proxy, COPY_BYTES, COPY_BYTES).await.map(drop)
}
