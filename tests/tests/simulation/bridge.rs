//! A bridge: the real routes and lease machines, whose effects are carried out on virtual time.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use bridge_leases::routes::{self, Head, Route};
use bridge_leases::{
    Action, Dialect, Effect, Event, Ledger, Machine, Outcome, Policy, Request, Response, Task,
};
use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::ids::LeaseId;
use bridge_wire::lease::{Lease, LeaseState, StopCause, capability};
use bridge_wire::spec::Network;
use bridge_wire::{BRIDGE_HEADER, PREFIX};
use futures_lite::FutureExt;
use tokio::sync::oneshot;

use crate::messages::{Message, Reply, refusal};
use crate::runner::Sandbox;
use crate::world::{LIMITS, Name, World, sleep, until, within};

/// The longest that a sandbox takes to start, or to go.
pub const SLOWEST: u64 = 12_000;

#[derive(Default)]
pub struct Bridge {
    /// A restart loses the machines and their requests, and nothing else.
    machines: RefCell<BTreeMap<LeaseId, Machine>>,
    requests: RefCell<BTreeMap<u64, oneshot::Sender<bridge_leases::Reply>>>,
    last_ticket: Cell<u64>,
    disk: RefCell<BTreeMap<LeaseId, String>>,
    alarms: RefCell<BTreeMap<LeaseId, u64>>,
    /// The register: the ids that count against the limit.
    pub slots: RefCell<BTreeSet<LeaseId>>,
}

fn policy() -> Policy {
    Policy {
        kind: "simulated".into(),
        isolation: "container".into(),
        capabilities: vec![capability::HOLDERS.into()],
        limits: Ok(LIMITS),
        instance_types: None,
        usual_network: Network::Private,
        image_network: Network::Private,
        start_limit_ms: 180_000,
        warning: None,
    }
}

impl Bridge {
    pub fn restart(&self) {
        self.machines.take();
        self.requests.take();
    }

    /// Only what a machine has asked to be saved, so a restart shows up what it failed to ask for.
    fn stored(&self, id: &LeaseId) -> Ledger {
        let decode = |record: &String| Ledger::decode(record.as_bytes(), &policy()).unwrap();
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
        self.record(name).is_some_and(|lease| lease.state == LeaseState::Running)
    }

    /// None if the bridge restarts first.
    pub async fn serve(self: &Rc<Self>, message: &Message) -> Option<Reply> {
        if !message.path.starts_with(PREFIX) {
            // The plugin looks for an older bridge after meeting something that is no bridge.
            return Some(Reply::foreign(404, "", None));
        }
        let (path, query) = message.path.split_once('?').unwrap_or((&message.path, ""));
        let method = format!("{:?}", message.method).to_uppercase();
        let head = Head { method, path: path.into(), query: query.into(), random: [0; 16] };
        let route = match routes::route(&policy(), &head, None) {
            Route::ReadBody { .. } => routes::route(&policy(), &head, Some(&message.body)),
            route => route,
        };
        let mut reply = match route {
            Route::Respond(response) => response.into(),
            Route::Health => {
                routes::health(&policy(), self.bridge.slots.borrow().len() as u32).into()
            }
            Route::Lease { id, request } => self.ask(&id, request).await?.err()?.into(),
            Route::Relay { id, request, path, .. } => {
                self.relay(&id, request, &path, message).await?
            }
            other => panic!("no plugin call here needs {other:?}"),
        };
        reply.headers.push((BRIDGE_HEADER.into(), "2".into()));
        Some(reply)
    }

    /// Gives a request to its machine, which names a sandbox and a holder to relay it to, or responds.
    async fn ask(
        self: &Rc<Self>,
        id: &LeaseId,
        request: Request,
    ) -> Option<Result<(Name, Option<u64>), Response>> {
        let (ticket, (tell, told)) = (self.bridge.last_ticket.get() + 1, oneshot::channel());
        self.bridge.last_ticket.set(ticket);
        self.bridge.requests.borrow_mut().insert(ticket, tell);
        self.step(id, Event::Request { ticket, request });
        Some(match within(5_000, told).await.expect("a request was held too long").ok()? {
            bridge_leases::Reply::Relay { generation, holder, .. } => {
                Ok(((id.clone(), generation), holder))
            }
            bridge_leases::Reply::Respond(response) => Err(response),
            other => panic!("a client was sent {other:?}"),
        })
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
        let (bridge, restarts) = (&self.bridge, self.restarts.get());
        let load = || Machine::new(id.clone(), policy(), bridge.stored(id));
        let output = bridge
            .machines
            .borrow_mut()
            .entry(id.clone())
            .or_insert_with(load)
            .step(event, self.now());
        for effect in output.effects {
            match effect {
                Effect::Log { message, .. } => self.trace(format_args!("{id}: {message}")),
                Effect::Reply { ticket, reply } => {
                    let waiting = bridge.requests.borrow_mut().remove(&ticket);
                    _ = waiting.expect("a request had two replies").send(reply);
                }
                Effect::Run { id: number, task } => {
                    let (world, id, begun) = (self.clone(), id.clone(), self.begin(id, &task));
                    self.spawn(async move {
                        let outcome = world.carry_out(&id, task, begun).await;
                        if world.restarts.get() == restarts {
                            world.step(&id, Event::Done { task: number, outcome });
                        }
                    });
                }
            }
        }
        let is_sooner = |at: &u64| bridge.alarms.borrow().get(id).is_none_or(|set| at < set);
        if let Some(at) = output.alarm_at.filter(is_sooner) {
            bridge.alarms.borrow_mut().insert(id.clone(), at);
            self.spawn(self.clone().ring(id.clone(), at));
        }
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

    /// Does the part of a task that comes before the next effect, and gives the id's sandbox.
    fn begin(&self, id: &LeaseId, task: &Task) -> Option<(Name, Rc<Sandbox>)> {
        let present = || {
            let sandboxes = self.sandboxes.borrow();
            sandboxes.iter().find(|(name, _)| name.0 == *id).map(|(a, b)| (a.clone(), b.clone()))
        };
        match task {
            Task::Save { record: Some(record) } => {
                self.bridge.disk.borrow_mut().insert(id.clone(), record.clone());
            }
            Task::Save { record: None } => _ = self.bridge.disk.borrow_mut().remove(id),
            Task::Start(launch) => {
                let name = (id.clone(), launch.generation.clone());
                let record =
                    self.record(&name).expect("a sandbox started before its record was saved");
                assert!(present().is_none(), "one id has two sandboxes");
                assert!(
                    self.bridge.slots.borrow().contains(id),
                    "a sandbox started without a slot"
                );
                self.starts.borrow_mut().push((name.clone(), record.owner.run_id.unwrap()));
                let boot_ms = self.pick(..self.one_of(&[50, 2_000, SLOWEST]));
                self.sandboxes.borrow_mut().insert(name, Sandbox::new(self, boot_ms));
            }
            _ => {}
        }
        present()
    }

    async fn carry_out(
        &self,
        id: &LeaseId,
        task: Task,
        sandbox: Option<(Name, Rc<Sandbox>)>,
    ) -> Outcome {
        let failed =
            |cause| Outcome::Failed { error: ErrorBody::new(ErrorCode::Unavailable, cause) };
        let stopped = Outcome::Stopped { cause: StopCause::Unknown };
        match (task, sandbox) {
            (Task::Save { .. }, _) => {}
            (Task::Pause { ms }, _) => sleep(ms).await,
            (Task::FreeSlot | Task::Call(_) | Task::Destroy { .. }, _) if self.platform_fails() => {
                return failed("the platform failed");
            }
            (Task::TakeSlot { max_leases }, _) => {
                let mut slots = self.bridge.slots.borrow_mut();
                if !slots.contains(id) && slots.len() >= max_leases as usize {
                    return Outcome::Full;
                }
                slots.insert(id.clone());
            }
            (Task::FreeSlot, sandbox) => {
                assert!(sandbox.is_none(), "a slot was freed before its sandbox had gone");
                self.bridge.slots.borrow_mut().remove(id);
            }
            (Task::Find { .. } | Task::Watch, None) => return stopped,
            (Task::Start(_) | Task::Find { .. }, _) => {
                return Outcome::Running { isolation: None, active_at: None, abandoned_at: None };
            }
            (Task::Watch, Some((_, sandbox))) => {
                until(&sandbox.changed, || sandbox.has_stopped.get().then_some(())).await;
                return stopped;
            }
            (Task::Call(call), Some((_, sandbox))) => {
                let restarts = self.restarts.get();
                let cut =
                    until(&sandbox.changed, || (self.restarts.get() != restarts).then_some(None));
                let exchange = async {
                    self.travel().await;
                    sandbox.answer(self, &call).await
                };
                let answer = within(call.timeout_ms, cut.or(exchange)).await.flatten();
                self.travel().await;
                return match answer {
                    Some(Response { status, body, .. }) => Outcome::Answered { status, body },
                    None => failed("nothing listens"),
                };
            }
            (Task::Call(_), None) => return failed("there is no sandbox"),
            (Task::Destroy { generation }, Some((name, sandbox))) => {
                assert_eq!(name.1, generation, "another generation's sandbox was destroyed");
                // It never served anyone, and may be started again.
                if self.record(&name).is_some_and(|it| it.end_reason.as_deref() == Some("failed")) {
                    self.starts.borrow_mut().retain(|start| start.0 != name);
                }
                sleep(self.pick(..self.one_of(&[50, SLOWEST]))).await;
                sandbox.wipe(true);
                self.sandboxes.borrow_mut().retain(|_, other| !Rc::ptr_eq(other, &sandbox));
            }
            (Task::Destroy { .. }, None) => {}
        }
        Outcome::Done
    }
}
