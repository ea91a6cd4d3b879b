//! Accepts a sandbox's connections, up to a limit.

use std::sync::Arc;
use std::time::Duration;

use bridge_wire::egress::{Outbound, Verdict};
use futures_util::FutureExt;
use tokio::io::AsyncWriteExt;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::authority::Authority;
use crate::connection::Connection;
use crate::gate::{Ask, Gate};
use crate::route::Route;

const MOST_CONNECTIONS: usize = 512;
/// How many more are held while they are told so.
const MOST_TURNED_AWAY: usize = 64;
/// How long to wait when the bridge has no descriptor left for a connection.
const PAUSE: Duration = Duration::from_millis(100);

/// One sandbox's proxy. Dropping it closes its socket and its connections.
pub struct Proxy {
    narrowings: watch::Sender<u64>,
    _accepting: JoinSet<()>,
}

impl Proxy {
    /// Serves `listener` on the current runtime.
    pub fn start<F: Future<Output = Verdict> + Send + 'static>(
        listener: UnixListener,
        authority: Authority,
        route: Arc<Route>,
        ask: impl Fn(Outbound) -> F + Send + Sync + 'static,
    ) -> Self {
        let (narrowings, watching) = watch::channel(0);
        let ask: Ask = Arc::new(move |outbound| ask(outbound).boxed());
        let authority = Arc::new(authority);
        let mut accepting = JoinSet::new();
        accepting.spawn(accept(listener, move || {
            let mut watching = watching.clone();
            watching.mark_unchanged();
            Connection::new(Gate::new(ask.clone(), watching), authority.clone(), route.clone())
        }));
        Self { narrowings, _accepting: accepting }
    }

    /// Asks again about each open connection, and closes those that are no longer allowed.
    pub fn disconnect(&self) {
        self.narrowings.send_modify(|count| *count += 1);
    }
}

async fn accept(listener: UnixListener, connection: impl Fn() -> Connection) {
    let mut served = JoinSet::new();
    let mut turned_away = JoinSet::new();
    loop {
        tokio::select! {
            biased;
            Some(_) = served.join_next() => {}
            Some(_) = turned_away.join_next() => {}
            accepted = listener.accept() => match accepted {
                Ok((stream, _)) if served.len() < MOST_CONNECTIONS => {
                    served.spawn(connection().serve(Box::new(stream)));
                }
                Ok((stream, _)) if turned_away.len() < MOST_TURNED_AWAY => {
                    turned_away.spawn(timeout(Duration::from_secs(1), turn_away(stream)));
                }
                Ok(_) => {}
                Err(_) => sleep(PAUSE).await,
            },
        }
    }
}

async fn turn_away(mut stream: UnixStream) -> std::io::Result<u64> {
    let answer = format!(
        "HTTP/1.1 503 The sandbox has {MOST_CONNECTIONS} outbound connections open, its limit\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"
    );
    stream.write_all(answer.as_bytes()).await?;
    tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
}
