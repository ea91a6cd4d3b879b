//! Open connections, shared by all calls and kept for each origin.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use reqwest::{Body, Client, redirect};
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout, timeout_at};
use url::{Host, Origin, Url};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Only a worker that has seen this many different bridges forgets them all and starts again.
const ORIGINS: usize = 256;
/// How long, and for how many bytes, an abandoned body is read to save its connection.
const DRAIN: (Duration, usize) = (Duration::from_secs(1), 4096);
/// For this long after a body was abandoned, its connection is a better bet than a new one.
const ALMOST_FREE: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct Pool {
    origins: Mutex<HashMap<Origin, Arc<Connections>>>,
}

pub struct Connections {
    client: Client,
    distrusted: AtomicBool,
    /// The reading of the body that was abandoned last, and when that began.
    draining: Mutex<Option<(JoinHandle<()>, Instant)>>,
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
        let fresh = Arc::new(Connections {
            client: client(url)?,
            distrusted: AtomicBool::new(false),
            draining: Mutex::default(),
        });
        origins.insert(origin, fresh.clone());
        Ok(fresh)
    }
}

impl Connections {
    /// The client, after a short wait for a connection that is about to come free.
    pub async fn client(&self) -> &Client {
        let draining = self.draining.lock().unwrap_or_else(PoisonError::into_inner).take();
        if let Some((drain, since)) = draining.filter(|(drain, _)| !drain.is_finished()) {
            _ = timeout_at(since + ALMOST_FREE, drain).await;
        }
        &self.client
    }

    /// The plugin stops reading at the exit record, a few bytes before the end of the body. A
    /// connection is only used again once those have been read.
    pub fn drain(&self, body: Body) {
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        let drain = runtime.spawn(async move {
            _ = timeout(DRAIN.0, Limited::new(body, DRAIN.1).collect()).await;
            // Another task puts the connection back in the pool.
            tokio::task::yield_now().await;
        });
        *self.draining.lock().unwrap_or_else(PoisonError::into_inner) =
            Some((drain, Instant::now()));
    }

    /// One connection went silent. The idle ones took the same path, and trying each in turn would
    /// cost a timeout apiece, so later requests get new ones.
    pub fn distrust(&self) {
        self.distrusted.store(true, Ordering::Relaxed);
    }
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

/// It honours `HTTPS_PROXY` and `NO_PROXY`, except that loopback never goes through a proxy.
fn client(url: &Url) -> reqwest::Result<Client> {
    let builder = Client::builder()
        .redirect(redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .pool_max_idle_per_host(64)
        // Reading the system's certificates takes longer than a whole local command.
        .tls_built_in_root_certs(url.scheme() == "https");
    if is_loopback(url) { builder.no_proxy() } else { builder }.build()
}
