//! A bridge: the real routes and lease machines, whose effects are carried out on virtual time.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use bridge_leases::routes::{self, Head, Route};
use bridge_leases::{
    Action, Dialect, Effect, Event, Ledger, Machine, Policy, Request, Response, Slot, cloudflare,
};
use bridge_wire::error::ErrorCode;
use bridge_wire::ids::LeaseId;
use bridge_wire::lease::{Lease, LeaseState};
use bridge_wire::usage::Totals;
use bridge_wire::{BRIDGE_HEADER, PREFIX, PROTOCOL};
use serde_json::Value;
use tokio::sync::oneshot;

use crate::messages::{Message, Reply, refusal};
use crate::world::{LIMITS, Name, World, sleep, within};

/// The longest that a sandbox takes to start, or to go.
pub const SLOWEST: u64 = 12_000;

type LogName = (LeaseId, u64, &'static str);

#[derive(Default)]
pub struct Bridge {
    /// A restart loses the machines and their requests, and nothing else.
    machines: RefCell<BTreeMap<LeaseId, Machine>>,
    requests: RefCell<BTreeMap<u64, oneshot::Sender<bridge_leases::Reply>>>,
    last_ticket: Cell<u64>,
    /// Each id's record and vault.
    pub disk: RefCell<BTreeMap<LeaseId, (String, Option<String>)>>,
    pub book: RefCell<BTreeMap<String, Totals>>,
    pub logs: RefCell<BTreeMap<LogName, Vec<u8>>>,
    alarms: RefCell<BTreeMap<LeaseId, u64>>,
    /// The register: the ids that count against the limit.
    pub slots: RefCell<BTreeMap<LeaseId, Slot>>,
}

fn policy() -> Policy {
    Policy { limits: Ok(LIMITS), ..cloudflare::policy(&Default::default()) }
}

impl Bridge {
    pub fn restart(&self) {
        self.machines.take();
        self.requests.take();
    }

    /// Only what a machine has asked to be saved, so a restart shows up what it failed to ask for.
    fn stored(&self, id: &LeaseId) -> Ledger {
        let decode =
            |(record, _): &(String, _)| Ledger::decode(record.as_bytes(), &policy()).unwrap();
        self.disk.borrow().get(id).map(decode).unwrap_or_default()
    }
}

impl World {
    /// That generation's stored record, if it is the id's latest.
    pub fn record(&self, (id, generation): &Name) -> Option<Lease> {
        let lease = self.bridge.stored(id).view(id, &policy(), self.now());
        lease.filter(|lease| lease.generation == *generation)
    }

    pub fn is_running(&self, name: &Name) -> bool {
        self.record(name)
            .is_some_and(|lease| matches!(lease.state, LeaseState::Running | LeaseState::Asleep))
    }

    /// None if the bridge restarts first.
    pub async fn serve(self: &Rc<Self>, message: &Message) -> Option<Reply> {
        if !message.path.starts_with(PREFIX) {
            // The plugin looks for an older bridge after meeting something that is no bridge.
            return Some(Reply::foreign(404, "", None));
        }
        let (path, query) = message.path.split_once('?').unwrap_or((&message.path, ""));
        let method = format!("{:?}", message.method).to_uppercase();
        let head =
            Head { method, path: path.into(), query: query.into(), random: [0; 16], secrets: None };
        let route = match routes::route(&head, None) {
            Route::ReadBody { .. } => routes::route(&head, Some(&message.body)),
            route => route,
        };
        let mut reply = match route {
            Route::Respond(response) => response.into(),
            Route::Health => {
                routes::health(&policy(), self.bridge.slots.borrow().len() as u32, None).into()
            }
            Route::Lease { id, request } => self.ask(&id, request).await?.err()?.into(),
            Route::Relay { id, request, .. }
                if matches!(request.action, Action::ReadLog { .. }) =>
            {
                match self.answer(&id, request).await? {
                    bridge_leases::Reply::Log { chain, log, offset, length } => {
                        let bytes = &self.bridge.logs.borrow()[&(id, chain, log.name())];
                        let text = str::from_utf8(&bytes[offset as usize..][..length as usize]);
                        Response { status: 200, body: text.unwrap().into(), retry_after: None }
                            .into()
                    }
                    bridge_leases::Reply::Respond(response) => response.into(),
                    other => panic!("a client was sent {other:?}"),
                }
            }
            Route::Relay { id, request, path, .. } => {
                self.relay(&id, request, &path, message).await?
            }
            other => panic!("no plugin call here needs {other:?}"),
        };
        reply.headers.push((BRIDGE_HEADER.into(), PROTOCOL.to_string()));
        Some(reply)
    }

    /// Gives a request to its machine, which names a sandbox and a holder to relay it to, or responds.
    pub async fn ask(
        self: &Rc<Self>,
        id: &LeaseId,
        request: Request,
    ) -> Option<Result<(Name, Option<u64>), Response>> {
        Some(match self.answer(id, request).await? {
            bridge_leases::Reply::Relay { generation, holder, .. } => {
                Ok(((id.clone(), generation), holder))
            }
            bridge_leases::Reply::Respond(response) => Err(response),
            other => panic!("a client was sent {other:?}"),
        })
    }

    async fn answer(
        self: &Rc<Self>,
        id: &LeaseId,
        request: Request,
    ) -> Option<bridge_leases::Reply> {
        let ticket = self.bridge.last_ticket.get() + 1;
        let (tell, told) = oneshot::channel();
        self.bridge.last_ticket.set(ticket);
        self.bridge.requests.borrow_mut().insert(ticket, tell);
        self.step(id, Event::Request { ticket, request });
        within(5_000, told).await.expect("a request was held too long").ok()
    }

    async fn relay(
        self: &Rc<Self>,
        id: &LeaseId,
        request: Request,
        path: &str,
        message: &Message,
    ) -> Option<Reply> {
        let restarts = self.restarts.get();
        let (name, holder) = match self.ask(id, request.clone()).await? {
            Ok(admitted) => admitted,
            Err(response) => return Some(response.into()),
        };
        let sandbox = self.sandboxes.borrow().get(&name).cloned();
        let answer = match sandbox {
            Some(sandbox) => sandbox.serve(self, path, holder, message).await,
            None => Err(refusal(ErrorCode::LeaseLost)),
        };
        let refused = match answer {
            Ok(reply) => return Some(reply),
            Err(_) if self.restarts.get() != restarts => return None,
            Err(error) => Response::refusal(error, Dialect::Current),
        };
        let action = Action::RelayFailed { status: Some(refused.status), cause: String::new() };
        Some(self.ask(id, Request { action, ..request }).await?.err().unwrap_or(refused).into())
    }

    fn step(self: &Rc<Self>, id: &LeaseId, event: Event) {
        let bridge = &self.bridge;
        let restarts = self.restarts.get();
        let load = || {
            let vault = bridge.disk.borrow().get(id).and_then(|(_, vault)| vault.clone());
            Machine::new(id.clone(), policy(), bridge.stored(id), vault.as_deref())
        };
        let output = bridge
            .machines
            .borrow_mut()
            .entry(id.clone())
            .or_insert_with(load)
            .step(event, self.now());
        let is_sooner = |at: &u64| bridge.alarms.borrow().get(id).is_none_or(|set| at < set);
        if let Some(at) = output.alarm_at.filter(is_sooner) {
            bridge.alarms.borrow_mut().insert(id.clone(), at);
            self.spawn(self.clone().ring(id.clone(), at));
        }
        for effect in output.effects {
            if self.crashes(id) {
                return;
            }
            match effect {
                Effect::Log { message, .. } => self.trace(format_args!("{id}: {message}")),
                Effect::Reply { ticket, reply } => {
                    let waiting = bridge.requests.borrow_mut().remove(&ticket);
                    _ = waiting.expect("a request had two replies").send(reply);
                }
                Effect::Run { id: number, task } => {
                    let begun = self.begin(id, &task);
                    let world = self.clone();
                    let id = id.clone();
                    self.spawn(async move {
                        if world.restarts.get() != restarts
                            && matches!(task, bridge_leases::Task::Ask { .. })
                        {
                            return;
                        }
                        let outcome = world.carry_out(&id, task, begun).await;
                        if world.restarts.get() == restarts {
                            world.step(&id, Event::Done { task: number, outcome });
                        }
                    });
                }
            }
        }
    }

    /// Perhaps restarts the bridge, between two of a machine's effects.
    fn crashes(&self, id: &LeaseId) -> bool {
        let odds = self.crashes_one_step_in.get();
        if odds == 0 || self.is_calm() || !self.one_in(odds) {
            return false;
        }
        let record: Value = serde_json::from_str(&self.bridge.stored(id).encode()).unwrap();
        self.reach(match record["lease"]["sleep"]["phase"]["kind"].as_str() {
            Some("saving") => "crash in Saving",
            Some("reopening") => "crash in Reopening",
            Some("stopping") => "crash in Stopping",
            Some("asleep") => "crash in Asleep",
            Some("waking") => "crash in Waking",
            _ => "crash elsewhere",
        });
        self.restart_bridge();
        true
    }

    async fn ring(self: Rc<Self>, id: LeaseId, at: u64) {
        while let left @ 1.. = at.max(self.down_until.get()).saturating_sub(self.now()) {
            sleep(left).await;
        }
        if self.bridge.alarms.borrow().get(&id) == Some(&at) {
            self.bridge.alarms.borrow_mut().remove(&id);
            self.step(&id, Event::Alarm);
        }
    }
}
