//! Ports on the sandbox's loopback that lead, by way of its gateway, to the bridge's machine.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Mutex;
use std::time::Duration;

use bridge_wire::egress::gateway::GATEWAY;
use bridge_wire::egress::{HostPattern, address_of};
use tokio::io::copy_bidirectional_with_sizes;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::AbortHandle;
use tokio::time::sleep;

use crate::lock::lock;

const COPY_BYTES: usize = 128 << 10;
/// How long to wait when no descriptor is left for a connection.
const PAUSE: Duration = Duration::from_millis(50);

static LISTENERS: Mutex<BTreeMap<SocketAddr, AbortHandle>> = Mutex::new(BTreeMap::new());

/// Listens at the port of each of `forwards`, and nowhere else.
pub fn listen(forwards: &[HostPattern]) {
    let mut wanted = BTreeSet::new();
    for forward in forwards {
        let address = address_of(forward.host()).unwrap_or(Ipv4Addr::LOCALHOST.into());
        let ports = forward.port().map_or(vec![80, 443], |port| vec![port]);
        wanted.extend(ports.into_iter().map(|port| SocketAddr::new(address, port)));
    }
    let mut listeners = lock(&LISTENERS);
    let unwanted = listeners.extract_if(.., |address, _| !wanted.remove(address));
    unwanted.for_each(|(_, accepting)| accepting.abort());
    for address in wanted {
        // A server of the sandbox's own may have the port, and then keeps it.
        if let Ok((listener, _)) = bridge_http::listen(address) {
            let accepting = tokio::spawn(accept(listener, address.port()));
            listeners.insert(address, accepting.abort_handle());
        }
    }
}

/// Whether this port leads out, and so is not the sandbox's own.
pub fn is_relayed(port: u16) -> bool {
    lock(&LISTENERS).keys().any(|address| address.port() == port)
}

async fn accept(listener: TcpListener, port: u16) {
    loop {
        match listener.accept().await {
            Ok((client, _)) => _ = tokio::spawn(relay(client, port)),
            Err(_) => sleep(PAUSE).await,
        }
    }
}

/// A failure on either side reaches the other as a reset.
async fn relay(mut client: TcpStream, port: u16) -> io::Result<()> {
    let Ok(mut machine) = TcpStream::connect((GATEWAY, port)).await else {
        return client.set_zero_linger();
    };
    client.set_nodelay(true).and(machine.set_nodelay(true))?;
    let copied = copy_bidirectional_with_sizes(&mut client, &mut machine, COPY_BYTES, COPY_BYTES);
    match copied.await {
        Ok(_) => Ok(()),
        Err(_) => client.set_zero_linger().and(machine.set_zero_linger()),
    }
}
