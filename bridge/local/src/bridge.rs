//! A running bridge.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bridge_runner::lock;
use bridge_wire::lease::Isolation;
use tokio::time::{sleep, timeout};

use crate::leases::Leases;
use crate::options::{Lifetime, Options, StartError};
use crate::routes::{Routes, router};
use crate::sandbox::Launcher;
use crate::store::Store;
use crate::tasks::Tasks;
use crate::tls::PlainOrTls;
use crate::{certificate, visits};

/// How long a bridge that runs until it is empty waits for another request.
const EMPTY_FOR: Duration = Duration::from_secs(10);
/// How long a shutdown waits for sandboxes to be removed. Their keepers go on without it.
const REMOVAL_LIMIT: Duration = Duration::from_secs(30);

/// Serves until it is shut down or dropped.
pub struct Bridge {
    address: SocketAddr,
    lifetime: Lifetime,
    routes: Arc<Routes>,
    serving: Tasks,
}

impl Bridge {
    /// Takes the state folder, takes over the leases in it, and serves on the current runtime.
    pub async fn start(options: Options) -> Result<Self, StartError> {
        let store = Store::open(&options.state_dir, options.lifetime == Lifetime::Process).await?;
        bridge_runner::allow_many_descriptors();
        let launcher = Launcher::new(&options, &store.state_folder, &store.folder);
        let launcher = launcher.inspect_err(|_| store.release())?;
        let (listener, address) = bridge_http::listen(options.listen)
            .map_err(|it| StartError::Listen(options.listen, it))
            .inspect_err(|_| store.release())?;
        let leases = Leases::recover(store, launcher, &options).await?;
        // Without it the bridge serves all but the host's Runner, as it must on a full disk.
        let loaded = options.certificate_dir.as_deref().map(certificate::load).transpose();
        let loaded = loaded.inspect_err(|error| tracing::warn!("TLS is not served: {error}"));
        let (certificate, tls) = loaded.ok().flatten().unzip();
        let listener = PlainOrTls::new(listener, tls);
        let routes = Arc::new(Routes {
            certificate,
            leases: leases.clone(),
            token: options.token,
            second_token: options.second_token,
            last_request: Mutex::new(Instant::now()),
        });
        let serving = Tasks::default();
        let serve = bridge_http::serve(listener, router(routes.clone()), visits::may_half_close);
        serving.spawn(async move { match serve.await {} });
        serving.spawn(async move {
            loop {
                leases.tidy();
                sleep(Duration::from_secs(5)).await;
            }
        });
        Ok(Self { address, lifetime: options.lifetime, routes, serving })
    }

    /// Such as `http://127.0.0.1:8787`.
    pub fn url(&self) -> String {
        let mut address = self.address;
        match address {
            _ if !address.ip().is_unspecified() => {}
            SocketAddr::V4(_) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
            SocketAddr::V6(_) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
        }
        format!("http://{address}")
    }

    /// Where there is no isolation: a sentence that says so, and how to get it.
    pub fn isolation_warning(&self) -> Option<String> {
        let launcher = &self.routes.leases.launcher;
        launcher.caveat().filter(|_| launcher.isolation() == Isolation::None)
    }

    /// Resolves only under [`Lifetime::UntilEmpty`].
    pub async fn finished(&self) {
        if self.lifetime != Lifetime::UntilEmpty {
            return std::future::pending().await;
        }
        let leases = &self.routes.leases;
        let mut last_busy = Instant::now();
        loop {
            sleep(Duration::from_millis(500)).await;
            let is_quiet = last_busy.max(*lock(&self.routes.last_request)).elapsed() >= EMPTY_FOR;
            if leases.is_busy() || is_quiet && leases.has_sleeping_preview() {
                last_busy = Instant::now();
            } else if is_quiet {
                return;
            }
        }
    }

    /// Stops serving and frees the state folder. Under [`Lifetime::Process`] it also stops every
    /// sandbox; otherwise they live on, for the next bridge or until they expire.
    pub async fn shutdown(self) {
        let leases = &self.routes.leases;
        self.serving.stop().await;
        if self.lifetime == Lifetime::Process {
            let _ = timeout(REMOVAL_LIMIT, leases.close_private()).await;
        }
        leases.stop_work().await;
        leases.store.release();
    }
}

impl Drop for Bridge {
    fn drop(&mut self) {
        drop((self.serving.stop(), self.routes.leases.stop_work()));
    }
}
