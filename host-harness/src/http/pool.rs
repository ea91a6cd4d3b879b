//! Open connections, shared by all calls and kept for each origin.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use reqwest::{Client, redirect};
use url::{Host, Origin, Url};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Only a worker that has seen this many different bridges forgets them all and starts again.
const ORIGINS: usize = 256;

#[derive(Default)]
pub struct Pool {
    origins: Mutex<HashMap<Origin, Arc<Connections>>>,
}

pub struct Connections {
    client: Client,
    distrusted: AtomicBool,
}

impl Pool {
    pub fn connections(&self, url: &Url) -> reqwest::Result<Arc<Connections>> {
        let mut origins = self.origins.lock().unwrap_or_else(PoisonError::into_inner);
        let origin = url.origin();
        if let Some(known) =
            origins.get(&origin).filter(|known| !known.distrusted.load(Ordering::Relaxed))
        {
            return Ok(known.clone());
        }
        if origins.len() >= ORIGINS {
            origins.clear();
        }
        let fresh =
            Arc::new(Connections { client: client(url)?, distrusted: AtomicBool::new(false) });
        origins.insert(origin, fresh.clone());
        Ok(fresh)
    }
}

impl Connections {
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// One connection went silent. The idle ones took the same path, and trying each in turn would
    /// cost a timeout apiece, so later requests get new ones.
    pub fn distrust(&self) {
        self.distrusted.store(true, Ordering::Relaxed);
    }
}

/// It honours `HTTPS_PROXY` and `NO_PROXY`, except that loopback never goes through a proxy.
fn client(url: &Url) -> reqwest::Result<Client> {
    let loopback = match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    };
    let builder = Client::builder()
        .redirect(redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .pool_max_idle_per_host(256)
        // Reading the system's certificates takes longer than a whole local command.
        .tls_built_in_root_certs(url.scheme() == "https");
    if loopback { builder.no_proxy() } else { builder }.build()
}
