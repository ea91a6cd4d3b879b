//! Accepting connections for one lease, and ending them.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::Poll;
use std::time::Duration;

use host_runtime::{
    Environment, Error, ErrorKind, Isolation, Lease, LeaseView, Network, Result, Severity,
};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::connection::Route;
use super::listener::Listener;
use super::watch::lease_lost;

/// The pause after a failure to accept, which is usually for want of descriptors.
const AFTER_FAILURE: Duration = Duration::from_millis(100);
/// A connection that has delivered nothing for this long is taken to have nothing on its way.
const QUIET: Duration = Duration::from_secs(2);
/// How long the sandbox is given to hear that its connections are over.
const RESET_LIMIT: Duration = Duration::from_secs(5);

/// Carries the connections of some listeners into one sandbox. Failures go to the environment's log.
pub struct Forward {
    route: Arc<Route>,
    listeners: Vec<Listener>,
    connections: JoinSet<Result<()>>,
}

impl Forward {
    pub fn new(environment: &Environment, lease: &Lease, listeners: Vec<Listener>) -> Self {
        let route = Route {
            environment: environment.clone(),
            lease: lease.clone(),
            stop: CancellationToken::new(),
            delivered: Notify::new(),
            open: AtomicUsize::new(0),
        };
        Self { route: Arc::new(route), listeners, connections: JoinSet::new() }
    }

    /// Returns only when no connection can be made any more, as when the lease has ended. Open
    /// connections go on when this is dropped.
    pub async fn serve(&mut self) -> Error {
        let Self { route, listeners, connections } = self;
        let mut lost = pin!(lease_lost(&route.environment, &route.lease));
        let mut last_said = None;
        loop {
            route.open.store(connections.len(), Relaxed);
            let accept = poll_fn(|context| {
                let mut polls = listeners.iter().map(|listener| {
                    listener.poll_accept(context).map_ok(|it| (it, listener.ports().remote))
                });
                polls.find(Poll::is_ready).unwrap_or(Poll::Pending)
            });
            let failure = tokio::select! {
                error = &mut lost => return error,
                accepted = accept => match accepted {
                    Ok((socket, port)) => {
                        let route = route.clone();
                        connections.spawn(async move { route.carry(socket, port).await });
                        continue;
                    }
                    Err(error) => {
                        sleep(AFTER_FAILURE).await;
                        Some(format!("a connection could not be accepted: {error}"))
                    }
                },
                Some(Ok(ended)) = connections.join_next() => match ended {
                    Err(error) if is_final(&error) => return error,
                    ended => ended.err().map(|error| error.to_string()),
                },
            };
            // A browser that tries again every second would fill the screen.
            if let Some(message) = failure.as_ref().filter(|_| failure != last_said) {
                route.environment.log(Severity::Warning, message);
            }
            last_said = failure;
        }
    }

    /// Stops listening, and waits for what a server wrote before it exited to be delivered.
    pub async fn drain(&mut self) {
        self.listeners.clear();
        loop {
            tokio::select! {
                ended = self.connections.join_next() => if ended.is_none() { return },
                moved = timeout(QUIET, self.route.delivered.notified()) => if moved.is_err() { return },
            }
        }
    }

    /// Resets both ends of every open connection.
    pub async fn close(self) {
        let Self { route, listeners, mut connections } = self;
        drop(listeners);
        route.stop.cancel();
        _ = timeout(RESET_LIMIT, async { while connections.join_next().await.is_some() {} }).await;
    }
}

fn is_final(error: &Error) -> bool {
    use ErrorKind::*;
    matches!(error.kind, LeaseLost | Unsupported | Unauthorized | InvalidConfig)
}

/// Whether the sandbox's loopback is this machine's own. A forward from a port to the same port
/// would then take it from the server, and lead to itself.
pub fn shares_this_network(environment: &Environment, lease: &LeaseView) -> bool {
    let has_its_ports =
        lease.spec.network == Some(Network::Shared) || lease.isolation == Isolation::Landlock;
    environment.is_on_loopback() && has_its_ports
}
