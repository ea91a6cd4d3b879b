//! Duplex channels and login terminals. Each is one command with streamed stdin, which the host
//! names by a route of its own making and then by the session that the open gave it.

mod input;
mod login;
mod relay;

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bridge_runner::lock;
use futures_util::future::{BoxFuture, FutureExt, ready};
use host_sandbox::{Command, Environment, Error, ErrorKind, Lease};
use serde::Deserialize;

use self::relay::{Handle, Ids, Kind, Relay};
use super::rpc::{Failure, Reply, Request, ok};
use super::state::Worker;

/// A little more than the hour after which the host closes a channel.
const TIMEOUT_MS: u64 = 61 * 60 * 1000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Open {
    host_route_id: String,
    company_id: Option<String>,
    environment_id: String,
    provider_lease_id: String,
}

#[derive(Deserialize)]
struct Duplex {
    command: Vec<String>,
}

/// A login's input and stop name only the session.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Session {
    host_route_id: Option<String>,
    worker_session_id: String,
}

#[derive(Deserialize)]
struct Write {
    data: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Close {
    host_route_id: String,
}

/// A route stays until the host closes it, since the reply to that must name its session.
#[derive(Default)]
pub struct Channels {
    routes: Mutex<Routes>,
    opened: AtomicU64,
}

type Routes = HashMap<(Kind, String), (String, Handle)>;
type Later<T> = BoxFuture<'static, T>;

impl Channels {
    /// None unless the request is about a channel. What must happen in the order of the requests
    /// is done on return; the future does the rest, and replies.
    pub fn accept(&self, worker: &Worker, request: &Request) -> Option<Later<()>> {
        let kind = if request.method.starts_with("loginPty") { Kind::Login } else { Kind::Duplex };
        let reply = match request.method.as_str() {
            "duplexChannelOpen" | "loginPtyOpen" => match self.open(worker, kind, request) {
                Ok(relay) => return Some(relay),
                Err(failure) => Err(failure),
            },
            "duplexChannelWrite" | "loginPtyInput" => self.write(kind, request),
            "duplexChannelStop" | "loginPtyStop" => self.stop(kind, request),
            "duplexChannelClose" | "loginPtyClose" => self.close(kind, request),
            _ => return None,
        };
        let outbox = worker.outbox.clone();
        let id = request.id.clone();
        let reply = reply.unwrap_or_else(|failure| ready(Err(failure)).boxed());
        Some(async move { outbox.reply(&id, reply.await).await }.boxed())
    }

    fn open(&self, worker: &Worker, kind: Kind, request: &Request) -> Result<Later<()>, Failure> {
        let open: Open = request.params()?;
        let command = match kind {
            Kind::Duplex => Command::new(request.params::<Duplex>()?.command),
            Kind::Login => request.params::<login::Login>()?.command()?,
        };
        let (environment, lease) = remembered(worker, &open)?;
        let mut routes = lock(&self.routes);
        let key = (kind, open.host_route_id.clone());
        if routes.contains_key(&key) {
            return Err(Failure::invalid_params("this hostRouteId is open already"));
        }
        let session = format!("session-{}", self.opened.fetch_add(1, Ordering::Relaxed) + 1);
        let ids =
            Ids { host_route_id: open.host_route_id, worker_session_id: Some(session.clone()) };
        let (relay, handle) = Relay::new(kind, ids, worker.outbox.clone());
        routes.insert(key, (session, handle));
        let command = Command { timeout_ms: Some(TIMEOUT_MS), ..command };
        Ok(relay.run(request.id.clone(), environment, lease, command).boxed())
    }

    /// Ends every channel's command, which no later worker could reach.
    pub fn close_all(&self) {
        lock(&self.routes).clear();
    }

    fn write(&self, kind: Kind, request: &Request) -> Result<Later<Reply>, Failure> {
        let Write { data } = request.params()?;
        let bytes = match kind {
            Kind::Duplex => BASE64_STANDARD.decode(data).map_err(|error| {
                Failure::invalid_params(format_args!("data is not base64: {error}"))
            })?,
            Kind::Login => data.into_bytes(),
        };
        let accepted = self.with_session(kind, request, |handle| handle.write(bytes.into()))??;
        Ok(accepted.map(|()| ok(&())).boxed())
    }

    fn stop(&self, kind: Kind, request: &Request) -> Result<Later<Reply>, Failure> {
        self.with_session(kind, request, Handle::stop)?;
        Ok(ready(ok(&())).boxed())
    }

    /// Succeeds for any route: the host kills, for good, a worker whose close fails.
    fn close(&self, kind: Kind, request: &Request) -> Result<Later<Reply>, Failure> {
        let Close { host_route_id } = request.params()?;
        let (session, handle) = lock(&self.routes).remove(&(kind, host_route_id.clone())).unzip();
        let ended = handle.map(Handle::close);
        let ids =
            Ids { host_route_id, worker_session_id: session.filter(|_| kind == Kind::Duplex) };
        Ok(async move {
            if let Some(ended) = ended {
                ended.await;
            }
            ok(&ids)
        }
        .boxed())
    }

    fn with_session<T>(
        &self,
        kind: Kind,
        request: &Request,
        action: impl FnOnce(&mut Handle) -> T,
    ) -> Result<T, Failure> {
        let Session { host_route_id, worker_session_id } = request.params()?;
        let mut routes = lock(&self.routes);
        let named = routes.iter_mut().find(|((its_kind, route), (session, _))| {
            *its_kind == kind
                && *session == worker_session_id
                && host_route_id.as_ref().is_none_or(|given| given == route)
        });
        let (_, (_, handle)) =
            named.ok_or_else(|| Failure::invalid_params("no open channel has these ids"))?;
        Ok(action(handle))
    }
}

/// An open carries no config and names no run, so it is for the one run that holds its lease. Only
/// our own bridges have holds, and only they stream a command's input.
fn remembered(worker: &Worker, open: &Open) -> Result<(Environment, Lease), Error> {
    let id = &open.provider_lease_id;
    let mut holds = worker.held.on_lease(&open.environment_id, id);
    holds.retain(|(environment, _)| environment.scope.company_id == open.company_id);
    match &holds[..] {
        [hold] => Ok(hold.clone()),
        [] => {
            let message = format!(
                "this worker holds no lease {id:?}: it has ended, or is on an older bridge"
            );
            Err(Error::new(ErrorKind::Unsupported, "lease_not_held", message)
                .with_hint("channels and login terminals need a live lease on the current bridge"))
        }
        // A wrong guess would let one run's release fail the other. Refused, the host polls instead.
        _ => {
            let message = format!(
                "several runs hold lease {id:?}, and a channel's open does not say which it is for"
            );
            Err(Error::new(ErrorKind::Unsupported, "lease_shared", message))
        }
    }
}
