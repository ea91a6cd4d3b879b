//! A bridge: the routes of `docs/protocol.md` round the real register.

use std::rc::Rc;
use std::str::FromStr;

use bridge_local::register::{Acquired, EndReason, Record, Register, lost, starting};
use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::ids::LeaseId;
use bridge_wire::lease::{Acquire, BridgeInfo, Keep, LeaseState, Resume};
use bridge_wire::{BRIDGE_HEADER, PREFIX};
use plugin::platform::Method;
use serde_json::{Value, json};

use crate::runner::{Outgoing, Sandbox};
use crate::world::{LIMITS, Name, World, sleep, until, within};

/// How long a request is held.
const PATIENCE: u64 = 5_000;
/// The longest that a sandbox takes to start, or to go.
pub const SLOWEST: u64 = 12_000;

pub type Answer<T = Reply> = Result<T, ErrorBody>;

#[derive(Clone)]
pub struct Message {
    pub method: Method,
    pub path: String,
    pub body: Vec<u8>,
    pub is_whole: bool,
}

impl Message {
    pub fn query<T: FromStr>(&self, key: &str) -> Option<T> {
        self.path
            .split(['?', '&'])
            .find_map(|pair| pair.strip_prefix(key)?.strip_prefix('=')?.parse().ok())
    }
}

pub struct Reply {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub retry_after: Option<u64>,
    pub bytes: Vec<u8>,
    pub stream: Option<Outgoing>,
}

impl Reply {
    pub fn foreign(status: u16, page: &str, retry_after: Option<u64>) -> Self {
        Self { status, headers: Vec::new(), retry_after, bytes: page.into(), stream: None }
    }

    pub fn json(body: Value) -> Self {
        Self::foreign(200, &body.to_string(), None)
    }
}

pub fn refusal(code: ErrorCode) -> ErrorBody {
    ErrorBody::new(code, format!("{code:?}"))
}

impl World {
    pub async fn serve(self: &Rc<Self>, message: &Message) -> Reply {
        let mut reply = self.route(message).await.unwrap_or_else(|error| {
            let wait = error.error.is_passing().then_some(1);
            Reply::foreign(error.error.status(), &json!(error).to_string(), wait)
        });
        reply.headers.push((BRIDGE_HEADER.into(), "2".into()));
        reply
    }

    async fn route(self: &Rc<Self>, message: &Message) -> Answer {
        let path = message.path.strip_prefix(PREFIX).unwrap_or_default().split('?').next().unwrap();
        let parts: Vec<_> = path.split('/').skip(2).collect();
        if parts.is_empty() {
            // The plugin asks what a bridge is only after meeting something else.
            return Err(refusal(ErrorCode::NotFound));
        }
        if !message.is_whole && !path.ends_with("/stdin") {
            return Err(refusal(ErrorCode::InvalidRequest));
        }
        let (id, body): (LeaseId, _) = (parts[0].parse().unwrap(), &message.body[..]);
        let Some(generation) = parts.get(1) else {
            if message.method == Method::Get {
                let lease = self.register.borrow().get(&id).cloned();
                return Ok(self.view(&id, lease.ok_or_else(|| lost(&id, None))?));
            }
            let wish = serde_json::from_slice(body).unwrap();
            let lease = within(PATIENCE, self.acquire(&id, &wish)).await;
            return Ok(self.view(&id, lease.ok_or_else(|| starting(&id))??));
        };
        let name = (id.clone(), generation.parse().unwrap());
        let (generation, turn) = (&name.1, message.query("turn"));
        let in_turn = || self.register.borrow().check_turn(&id, generation, turn);
        let lease = match parts[2..] {
            [] => {
                in_turn()?;
                self.update(|register, now| register.destroy(&id, generation, now));
                let gone = self.until(|register| !register.has_sandbox(&id, generation));
                within(PATIENCE, gone).await.ok_or_else(|| refusal(ErrorCode::Unavailable))?;
                return Ok(Reply::json(json!({ "id": id, "generation": generation })));
            }
            ["renew"] => self.update(|register, now| register.renew(&id, generation, now)),
            ["resume"] => {
                let Resume { held, .. } = serde_json::from_slice(body).unwrap();
                self.sandbox(&name)?;
                self.update(|register, now| register.resume(&id, generation, held, turn, now))
            }
            ["keep"] => {
                if serde_json::from_slice::<Keep>(body).unwrap().stop_commands {
                    in_turn()?;
                    self.sandbox(&name)?.stop().await;
                }
                self.update(|register, now| register.keep(&id, generation, turn, now))
            }
            _ => return self.sandbox(&name)?.serve(self, &parts[3..], message).await,
        };
        Ok(self.view(&id, lease?))
    }

    async fn acquire(self: &Rc<Self>, id: &LeaseId, wish: &Acquire) -> Answer<Record> {
        loop {
            match self.update(|register, now| register.acquire(id, wish, now))? {
                Acquired::Ready(lease) => return Ok(*lease),
                Acquired::Start => {
                    let name = (id.clone(), wish.generation.clone());
                    self.spawn(self.clone().tend(name, wish.clone()));
                }
                Acquired::Wait => {
                    let settled =
                        |it: &Record| matches!(it.state, LeaseState::Running | LeaseState::Ended);
                    self.until(|register| register.get(id).is_none_or(settled)).await;
                }
                Acquired::Join(generation) => {
                    if self.sandbox(&(id.clone(), generation.clone())).is_ok() {
                        let cwd = wish.cwd.clone();
                        return self.update(|register, now| {
                            register.join(id, &generation, wish, cwd, now)
                        });
                    }
                }
            }
        }
    }

    /// Starts a lease's sandbox, watches its deadline, and ends it.
    async fn tend(self: Rc<Self>, name: Name, wish: Acquire) {
        let ((id, generation), sandbox) = (&name, Sandbox::new(&self));
        self.starts.borrow_mut().push((name.clone(), wish.owner.run_id.unwrap()));
        self.sandboxes.borrow_mut().insert(name.clone(), sandbox.clone());
        sleep(self.pick(..self.one_of(&[50, 2_000, SLOWEST]))).await;
        self.update(|register, now| register.started(id, generation, wish.cwd, now));
        let deadline = || self.register.borrow().get(id).unwrap().deadline(&LIMITS);
        while let Some((at, _)) = deadline() {
            within(at.saturating_sub(self.now()), self.changed.notified()).await;
            self.update(|register, now| {
                register.runner_idle(id, generation, sandbox.idle_ms(now), now);
                register.expire(id, now);
            });
        }
        sleep(self.pick(..self.one_of(&[50, SLOWEST]))).await;
        sandbox.wipe();
        self.sandboxes.borrow_mut().remove(&name);
        self.update(|register, now| register.ended(id, generation, now));
    }

    /// Admits a request for a lease's runner.
    fn sandbox(&self, name @ (id, generation): &Name) -> Answer<Rc<Sandbox>> {
        self.update(|register, now| register.touch(id, generation, now))?;
        let sandbox = self.sandboxes.borrow()[name].clone();
        if sandbox.is_wiped.get() {
            self.update(|register, now| register.end(id, generation, EndReason::Lost, now));
            return Err(lost(id, Some(EndReason::Lost)));
        }
        Ok(sandbox)
    }

    /// Saves only what the register says has changed, so a restart shows up what it fails to say.
    fn update<T>(&self, change: impl FnOnce(&mut Register, u64) -> T) -> T {
        let mut register = self.register.borrow_mut();
        let result = change(&mut register, self.now());
        for id in register.take_changed() {
            match register.entry(&id) {
                Some(entry) => self.disk.borrow_mut().insert(id, entry.clone()),
                None => self.disk.borrow_mut().remove(&id),
            };
            self.changed.notify_waiters();
        }
        result
    }

    async fn until(&self, holds: impl Fn(&Register) -> bool) {
        until(&self.changed, || holds(&self.register.borrow()).then_some(())).await;
    }

    fn view(&self, id: &LeaseId, lease: Record) -> Reply {
        let [kind, version, isolation] = ["simulated", "0", "container"].map(String::from);
        let info =
            BridgeInfo { kind, version, isolation, capabilities: Vec::new(), limits: LIMITS };
        Reply::json(json!(lease.view(id, info, self.now())))
    }
}
