//! The [`Platform`] of one call: virtual time, and a network that does its worst.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::future::pending;
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use plugin::call::Call;
use plugin::platform::{Body, Method, NetError, Platform, Request, Response, Severity};
use plugin::wit::types;
use serde_json::Value;
use tokio::sync::oneshot;

use crate::messages::{Message, Reply};
use crate::runner::Outgoing;
use crate::weather::Fault;
use crate::world::{World, sleep, within};

/// How long the network may hold a request back.
pub const LONGEST_DELAY: u64 = 120_000;
/// The host stops a call this long after the deadline that it gave.
const MARGIN: u64 = 2_000;

pub struct Network {
    world: Rc<World>,
    deadline: Cell<u64>,
    /// For each route, what its last `Retry-After` asked for.
    not_before: RefCell<BTreeMap<String, u64>>,
    met_stranger: Cell<bool>,
}

impl Network {
    pub fn new(world: &Rc<World>) -> Self {
        let world = world.clone();
        let not_before = RefCell::default();
        Self { world, deadline: Cell::new(0), not_before, met_stranger: Cell::new(false) }
    }

    /// Makes a call, which must return before the host would stop it.
    pub async fn call<T>(
        &self,
        config: &Value,
        budget: u64,
        act: impl AsyncFnOnce(&Call) -> T,
    ) -> T {
        let given = types::Call {
            config: config.to_string(),
            environment_id: "environment".into(),
            budget_ms: budget,
            ..types::Call::default()
        };
        let call = Call::new(self, given);
        self.deadline.set(self.world.now() + budget);
        let result = act(&call.unwrap()).await;
        let limit = self.deadline.get() + self.world.stalled.get() + MARGIN;
        assert!(self.world.now() <= limit, "the call overran its deadline");
        result
    }

    /// Whether the call that has just failed had cause to: it met something that is no bridge, or
    /// it tried for as long as it could and the network was bad to the last.
    pub fn excuses_failure(&self) -> bool {
        let now = self.world.now();
        let deadline = self.deadline.get() + self.world.stalled.get();
        self.met_stranger.get()
            || now + 10_000 >= deadline
                && self.world.weather.get().calm_at + 40_000 >= self.deadline.get()
    }

    /// Hands a request to the bridge after `delay`, whatever becomes of its sender.
    fn post(&self, message: Message, delay: u64) -> oneshot::Receiver<Reply> {
        let world = self.world.clone();
        let (answer, answered) = oneshot::channel();
        self.world.spawn(async move {
            sleep(delay).await;
            let restarts = world.restarts.get();
            if world.now() >= world.down_until.get()
                && let Some(reply) = world.serve(&message).await
            {
                world.trace(format_args!("  {} {}", reply.status, message.path));
                if world.restarts.get() == restarts {
                    _ = answer.send(reply);
                }
            }
        });
        answered
    }

    async fn exchange(
        &self,
        mut message: Message,
        fault: Option<Fault>,
    ) -> Result<Reply, NetError> {
        let world = &self.world;
        if fault == Some(Fault::Refused) || world.now() < world.down_until.get() {
            return Err(NetError::Refused);
        }
        world.travel().await;
        let late = || world.pick(..world.one_of(&[200, 5_000, LONGEST_DELAY]));
        match fault {
            Some(Fault::Repeated | Fault::RequestLate) => drop(self.post(message.clone(), late())),
            Some(Fault::RequestCut) if !message.body.is_empty() => {
                message.body.truncate(world.pick(..message.body.len() as u64) as usize);
                drop(self.post(Message { is_whole: false, ..message.clone() }, 0));
            }
            Some(Fault::Stranger) => {
                self.met_stranger.set(true);
                let (status, page) = world.one_of(&[
                    (404, r#"{"error":"lease_lost","message":"gone"}"#),
                    (410, r#"{"error":"lease_lost","message":"gone"}"#),
                    (200, "<html>Welcome</html>"),
                    (200, "{}"),
                ]);
                return Ok(Reply::foreign(status, page, None));
            }
            Some(Fault::EdgePage) => {
                let status = world.one_of(&[429, 502, 503, 522, 524]);
                if status != 429 && world.one_in(2) {
                    drop(self.post(message, 0));
                }
                let wait = world.one_in(2).then(|| world.pick(1..4));
                return Ok(Reply::foreign(status, "<html>Try later</html>", wait));
            }
            _ => {}
        }
        if matches!(fault, Some(Fault::RequestLost | Fault::RequestCut | Fault::RequestLate)) {
            return Err(break_off(world).await);
        }
        let reply = self.post(message, 0).await.map_err(|_| NetError::Cut)?;
        world.travel().await;
        if fault == Some(Fault::ReplyLost) { Err(break_off(world).await) } else { Ok(reply) }
    }
}

/// A connection closes, or goes silent for good.
async fn break_off(world: &World) -> NetError {
    if world.one_in(4) { pending().await } else { NetError::Cut }
}

#[async_trait(?Send)]
impl Platform for Network {
    fn now(&self) -> Duration {
        Duration::from_millis(self.world.now())
    }

    async fn sleep(&self, time: Duration) {
        tokio::time::sleep(time).await;
    }

    fn random(&self) -> u64 {
        self.world.pick(..)
    }

    fn log(&self, _: Severity, message: &str) {
        self.world.trace(format_args!("log: {message}"));
    }

    async fn send(&self, request: Request<'_>) -> Result<Response, NetError> {
        let Request { method, path, body, silence, .. } = request;
        let world = &self.world;
        let silence = silence.as_millis() as u64;
        let fault = world.next_fault();
        world.trace(format_args!("{method:?} {path} with {} bytes: {fault:?}", body.len()));
        let key = if path.contains("/control?") { str::from_utf8(body).unwrap() } else { "" };
        let route = format!("{method:?} {} {key}", path.split('?').next().unwrap());
        let allowed_at = self.not_before.borrow().get(&route).copied().unwrap_or(0);
        // The last acknowledgement and the look at the exit record are single tries, not retries.
        let is_one_off = path.contains("/ack?") || method == Method::Get && !path.contains('?');
        assert!(is_one_off || world.now() >= allowed_at, "{route} ignored Retry-After");

        let message = Message { method, path, body: body.into(), is_whole: true };
        let reply = within(silence, self.exchange(message, fault)).await;
        let Reply { status, mut headers, retry_after, bytes, stream } =
            reply.ok_or(NetError::Silent)??;
        let cut_after = (fault == Some(Fault::ReplyCut))
            .then(|| world.pick(..world.one_of(&[20, 200, 2_000])) as usize);
        if let Some(seconds) = retry_after {
            headers.push(("retry-after".into(), seconds.to_string()));
            if cut_after.is_none() && fault != Some(Fault::Trickle) {
                self.not_before.borrow_mut().insert(route, world.now() + seconds * 1000);
            }
        }
        let body = Incoming { world: world.clone(), bytes, stream, cut_after, fault, silence };
        Ok(Response { status, headers, body: Box::new(body) })
    }
}

struct Incoming {
    world: Rc<World>,
    bytes: Vec<u8>,
    stream: Option<Outgoing>,
    cut_after: Option<usize>,
    fault: Option<Fault>,
    silence: u64,
}

impl Incoming {
    async fn receive(&mut self) -> Result<Option<Vec<u8>>, NetError> {
        if let Some(stream) = self.stream.as_mut().filter(|_| self.bytes.is_empty()) {
            self.bytes =
                stream.next(&self.world, self.fault == Some(Fault::LastEventDropped)).await?;
        }
        let trickles = self.fault == Some(Fault::Trickle) && !self.world.is_calm();
        if trickles {
            sleep(self.world.pick(..self.silence)).await;
        }
        match self.cut_after {
            _ if self.bytes.is_empty() => Ok(None),
            Some(0) if self.stream.is_some() && self.world.one_in(3) => Ok(None),
            Some(0) => Err(break_off(&self.world).await),
            limit => {
                let most = self.bytes.len().min(limit.unwrap_or(usize::MAX));
                let count = if trickles || self.world.one_in(3) {
                    self.world.pick(1..=most as u64) as usize
                } else {
                    most
                };
                self.cut_after = limit.map(|limit| limit - count).filter(|_| !self.world.is_calm());
                Ok(Some(self.bytes.drain(..count).collect()))
            }
        }
    }
}

#[async_trait(?Send)]
impl Body for Incoming {
    async fn next(&mut self) -> Result<Option<Vec<u8>>, NetError> {
        within(self.silence, self.receive()).await.ok_or(NetError::Silent)?
    }
}
