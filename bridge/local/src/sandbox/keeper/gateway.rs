//! Runs a sandbox's gateway. It is in the keeper so that connections outlast any bridge.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixDatagram;
use std::path::Path;
use std::time::Duration;

use bridge_egress::{Authority, Gateway, Route};
use bridge_runner::send_descriptors;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixListener;
use tokio::time::{sleep, timeout};

use crate::sandbox::folder::{GATEWAY, listen};
use crate::sandbox::orders::Order;

const ORDER_LIMIT: Duration = Duration::from_secs(5);

pub struct WayOut {
    gateway: Gateway,
    orders: UnixListener,
    _last_holder: UnixDatagram,
}

impl WayOut {
    pub fn open(folder: &Path, uplink: OwnedFd) -> io::Result<Self> {
        bridge_runner::allow_many_descriptors();
        // Closing a packet socket takes longer than a whole command. Left in a socket that also
        // holds itself, it is closed by the kernel's collector, which nobody waits for.
        let (sender, holder) = UnixDatagram::pair()?;
        _ = send_descriptors(&sender, &[0], &[uplink.as_fd(), holder.as_fd()]);
        let gateway = Gateway::new(uplink, Route::of_machine())?;
        Ok(Self { gateway, orders: listen(folder, GATEWAY, 0o600)?, _last_holder: holder })
    }

    async fn obey(&self) -> io::Result<()> {
        let (mut bridge, _) = self.orders.accept().await?;
        let mut text = Vec::new();
        timeout(ORDER_LIMIT, bridge.read_to_end(&mut text)).await??;
        let Order { rules, key } = serde_json::from_slice(&text)?;
        let authority = key.as_deref().map(Authority::from_key).transpose()?;
        let report = serde_json::to_vec(&self.gateway.enforce(rules, authority))?;
        timeout(ORDER_LIMIT, bridge.write_all(&report)).await?
    }
}

pub async fn serve<Never>(way_out: Option<&WayOut>) -> Never {
    let Some(way_out) = way_out else { return std::future::pending().await };
    let obey = async {
        loop {
            if way_out.obey().await.is_err() {
                sleep(Duration::from_millis(20)).await;
            }
        }
    };
    tokio::select! {
        never = way_out.gateway.serve() => never,
        never = obey => never,
    }
}
