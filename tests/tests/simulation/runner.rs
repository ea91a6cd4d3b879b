//! A runner: the command routes round the real output log and stdin buffer, both kept tiny so that
//! they fill up.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use bridge_leases::{Dialect, Response, RunnerCall};
use bridge_runner::output::{OutputLog, Reader};
use bridge_runner::stdin::StdinBuffer;
use bridge_wire::command::{Ack, Control, ControlRequest, Start};
use bridge_wire::error::ErrorCode;
use bridge_wire::frame::{self, Frame};
use bridge_wire::runner::{RunnerStatus, Stop};
use plugin::platform::{Method, NetError};
use serde_json::json;
use tokio::sync::Notify;

use crate::files::Files;
use crate::messages::{Answer, Message, Reply, refusal};
use crate::outbox::Outbox;
use crate::program::Program;
use crate::world::{World, sleep, until, within};

pub struct Sandbox {
    pub commands: RefCell<BTreeMap<String, Rc<Command>>>,
    /// Ids that were cancelled before they started, and the keys of controls.
    pub spent: RefCell<BTreeSet<String>>,
    pub files: RefCell<Files>,
    pub outbox: RefCell<Outbox>,
    /// The numbers of the latest seal, and of the latest that was lifted.
    pub sealed: Cell<u64>,
    pub unsealed: Cell<u64>,
    pub setup_ends_at: Cell<Option<u64>>,
    pub started_at: u64,
    pub last_ran: Cell<u64>,
    /// Whether its runner is gone, or is not the one that started.
    pub is_wiped: Cell<bool>,
    /// Whether the platform says so too.
    pub has_stopped: Cell<bool>,
    listens_at: u64,
    pub changed: Notify,
}

pub struct Command {
    pub program: Rc<Program>,
    pub output: RefCell<OutputLog>,
    pub stdin: RefCell<StdinBuffer>,
    pub is_cancelled: Cell<bool>,
    holder: Option<u64>,
}

impl Command {
    fn is_running(&self) -> bool {
        self.output.borrow().exit().is_none()
    }
}

impl Sandbox {
    pub fn new(world: &World, boot_ms: u64, files: Files) -> Rc<Self> {
        Rc::new(Self {
            commands: RefCell::default(),
            spent: RefCell::default(),
            files: files.into(),
            outbox: RefCell::default(),
            sealed: Cell::new(0),
            unsealed: Cell::new(0),
            setup_ends_at: Cell::new(None),
            started_at: world.now(),
            last_ran: world.now().into(),
            is_wiped: Cell::new(false),
            has_stopped: Cell::new(false),
            listens_at: world.now() + boot_ms,
            changed: Notify::new(),
        })
    }

    pub fn runs(&self, program: &Rc<Program>) -> bool {
        let is_here = self.commands.borrow().values().any(|it| Rc::ptr_eq(&it.program, program));
        is_here && program.truth.borrow().status.is_none()
    }

    pub fn is_busy(&self) -> bool {
        self.commands.borrow().values().any(|command| command.is_running())
    }

    /// Its files and commands are lost. Unless it has stopped, another runner answers in its place.
    pub fn wipe(&self, has_stopped: bool) {
        self.is_wiped.set(true);
        self.has_stopped.set(self.has_stopped.get() || has_stopped);
        self.commands.take();
        self.changed.notify_waiters();
    }

    /// Answers a request of the bridge's own, if anything listens.
    pub async fn answer(&self, world: &World, call: &RunnerCall) -> Option<Response> {
        if self.has_stopped.get() || world.now() < self.listens_at {
            return None;
        }
        if self.is_wiped.get() {
            return Some(Response::refusal(refusal(ErrorCode::LeaseLost), Dialect::Current));
        }
        let body = call.body.as_deref().unwrap_or("");
        Some(Response::ok(&match &*call.path {
            "/status" | "/status?ports=true" => json!(RunnerStatus {
                boot_id: format!("boot-{}", self.started_at),
                idle_ms: if self.is_busy() { 0 } else { world.now() - self.last_ran.get() },
                ..RunnerStatus::default()
            }),
            "/prepare" => self.prepare(serde_json::from_str(body).unwrap()),
            "/history/collect" => {
                json!(self.collect(world, serde_json::from_str(body).unwrap()).await)
            }
            "/history/flush" => json!(self.flush(world)),
            "/mark" => self.mark(serde_json::from_str(body).unwrap()),
            "/unseal" => self.unseal(serde_json::from_str(body).unwrap()),
            "/seal" => match self.seal(world, serde_json::from_str(body).unwrap()) {
                Ok(done) => done,
                Err(error) => return Some(Response::refusal(error, Dialect::Current)),
            },
            "/setup" => {
                sleep(2_000).await;
                self.set_up(world)
            }
            "/directories" => serde_json::from_str(body).unwrap(),
            "/stop" => {
                let stop = serde_json::from_str(body).unwrap();
                self.stop(stop, world).await;
                json!({})
            }
            other => panic!("no route {other}"),
        }))
    }

    /// A command may take two seconds to end, and those that start meanwhile are ended too.
    async fn stop(&self, stop: Stop, world: &World) {
        let is_meant = |command: &&Rc<Command>| match (stop.holder, command.holder) {
            (None, _) => true,
            (Some(named), Some(own)) => named == own,
            (Some(_), None) => !stop.spare_unowned,
        };
        if self.commands.borrow().values().filter(is_meant).any(|it| it.is_running()) {
            sleep(world.one_of(&[0, 0, 2_000])).await;
        }
        let meant: Vec<_> = self.commands.borrow().values().filter(is_meant).cloned().collect();
        meant.iter().for_each(|command| command.is_cancelled.set(true));
        self.changed.notify_waiters();
        until(&self.changed, || meant.iter().all(|it| !it.is_running()).then_some(())).await;
    }

    /// Answers a client's request, which the bridge has passed on to `path` as this holder's.
    pub async fn serve(
        self: Rc<Self>,
        world: &Rc<World>,
        path: &str,
        holder: Option<u64>,
        message: &Message,
    ) -> Answer {
        let path: Vec<_> = path.split('?').next().unwrap().split('/').skip(2).collect();
        if self.is_wiped.get() {
            return Err(refusal(ErrorCode::LeaseLost));
        }
        if !message.is_whole && path.last() != Some(&"stdin") {
            return Err(refusal(ErrorCode::InvalidRequest));
        }
        let id = path[0];
        let body = &message.body[..];
        let known = self.commands.borrow().get(id).cloned();
        let missing =
            match self.spent.borrow().contains(id) && self.files.borrow().used_ids.is_some() {
                true => ErrorCode::CommandExpired,
                false => ErrorCode::UnknownCommand,
            };
        let find = || known.clone().ok_or_else(|| refusal(missing));
        let heartbeat = message.query("heartbeatMs").unwrap_or(5_000).clamp(20, 5_000);
        let offset = message.query("offset").unwrap_or(0);
        // Waiters run only after this request has made its change.
        self.changed.notify_waiters();
        match (message.method, &path[1..]) {
            (Method::Put, []) => {
                let command = find().or_else(|_| self.start(world, id, holder, body))?;
                return Ok(self.stream(world, command, 0, heartbeat));
            }
            (Method::Get, ["output"]) => return Ok(self.stream(world, find()?, offset, heartbeat)),
            (Method::Get, []) => {
                let exit = find()?.output.borrow().exit().cloned();
                let status =
                    json!({ "id": id, "program": "", "detached": false, "ageMs": 0, "exit": exit });
                return Ok(Reply::json(status));
            }
            (Method::Put, ["stdin"]) => {
                let stdin = &find()?.stdin;
                if message.query("early") == Some(true) {
                    if offset > stdin.borrow().state().received {
                        world.reach("input overtook other input");
                    }
                    stdin.borrow_mut().write_early(offset, body);
                } else {
                    stdin.borrow_mut().write(offset, body).expect("stdin was sent with a gap");
                }
                if message.is_whole && message.query("end") == Some(true) {
                    stdin.borrow_mut().end(offset + body.len() as u64);
                }
                let state = || stdin.borrow().state();
                let roomy =
                    until(&self.changed, || (state().closed || state().room > 0).then_some(()));
                within(heartbeat, roomy).await;
                return Ok(Reply::json(json!(state())));
            }
            (Method::Post, ["ack"]) => {
                let Ack { offset } = serde_json::from_slice(body).unwrap();
                assert!(
                    find()?.output.borrow_mut().acknowledge(offset),
                    "unsent output was acknowledged"
                );
            }
            (Method::Post, ["control"]) => {
                let ControlRequest { key, control } = serde_json::from_slice(body).unwrap();
                if known.is_none() && control == Control::Cancel {
                    if self.is_sealed() {
                        return Err(refusal(ErrorCode::Unavailable));
                    }
                    self.spent.borrow_mut().insert(id.into());
                }
                let command = find()?;
                match control {
                    _ if !self.spent.borrow_mut().insert(key) => {}
                    Control::Cancel => command.is_cancelled.set(true),
                    Control::Detach => command.output.borrow_mut().detach(),
                    _ => command.program.truth.borrow_mut().signals += 1,
                }
            }
            other => panic!("no route {other:?}"),
        }
        Ok(Reply::json(json!({})))
    }

    fn start(
        self: &Rc<Self>,
        world: &Rc<World>,
        id: &str,
        holder: Option<u64>,
        body: &[u8],
    ) -> Answer<Rc<Command>> {
        if self.spent.borrow().contains(id) {
            world.reach("an old id was refused");
            return Err(refusal(ErrorCode::CommandExpired));
        }
        if self.is_sealed() {
            return Err(refusal(ErrorCode::Unavailable));
        }
        let start: Start = serde_json::from_slice(body).unwrap();
        start.check().unwrap();
        let capacity = || world.one_of(&[700, 2_000, 1 << 20]);
        let command = Rc::new(Command {
            program: world.programs.borrow()[start.argv[0].parse::<usize>().unwrap()].clone(),
            output: OutputLog::with_capacity(capacity(), start.detached).into(),
            stdin: StdinBuffer::with_capacity(capacity(), start.stdin, start.stdin_open).into(),
            is_cancelled: Cell::new(false),
            holder,
        });
        self.commands.borrow_mut().insert(id.into(), command.clone());
        world.spawn(command.clone().run(world.clone(), self.clone(), start.timeout_ms));
        Ok(command)
    }

    fn stream(
        self: Rc<Self>,
        world: &World,
        command: Rc<Command>,
        offset: u64,
        heartbeat: u64,
    ) -> Reply {
        let reader = command.output.borrow().reader(offset).expect("unsent output was skipped");
        let restarts = world.restarts.get();
        Reply {
            headers: vec![("content-type".into(), frame::CONTENT_TYPE.into())],
            stream: Some(Outgoing { sandbox: self, command, reader, heartbeat, restarts }),
            ..Reply::foreign(200, "", None)
        }
    }
}

pub struct Outgoing {
    sandbox: Rc<Sandbox>,
    command: Rc<Command>,
    reader: Reader,
    heartbeat: u64,
    restarts: u32,
}

impl Outgoing {
    /// The next frame; empty at the end.
    pub async fn next(&mut self, world: &World, drops_exit: bool) -> Result<Vec<u8>, NetError> {
        let mut bytes = Vec::new();
        if self.reader.is_done() {
            return Ok(bytes);
        }
        let news = until(&self.sandbox.changed, || {
            if self.sandbox.is_wiped.get() || world.restarts.get() != self.restarts {
                return Some(Err(NetError::Cut));
            }
            self.reader.next(&self.command.output.borrow()).map(Ok)
        });
        match within(self.heartbeat, news).await.transpose()? {
            Some(Frame::Exit(_)) if drops_exit => world.reach("exit record dropped"),
            Some(frame) => frame.encode(&mut bytes),
            None => Frame::<&[u8]>::Heartbeat.encode(&mut bytes),
        }
        Ok(bytes)
    }
}
