//! A runner: the command routes round the real output log and stdin buffer, both kept tiny so that
//! they fill up.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use bridge_runner::output::{OutputLog, Piece, Reader};
use bridge_runner::stdin::StdinBuffer;
use bridge_wire::command::{Ack, Control, ControlRequest, Start};
use bridge_wire::error::ErrorCode;
use bridge_wire::frame::{self, Frame};
use plugin::platform::{Method, NetError};
use serde_json::json;
use tokio::sync::Notify;

use crate::bridge::{Answer, Message, Reply, refusal};
use crate::program::Program;
use crate::world::{World, until, within};

pub struct Sandbox {
    commands: RefCell<BTreeMap<String, Rc<Command>>>,
    /// Ids that were cancelled before they started, and the keys of controls.
    spent: RefCell<BTreeSet<String>>,
    pub last_ran: Cell<u64>,
    /// Whether its runner is gone, or is not the one that started.
    pub is_wiped: Cell<bool>,
    pub changed: Notify,
}

pub struct Command {
    pub program: Rc<Program>,
    pub output: RefCell<OutputLog>,
    pub stdin: RefCell<StdinBuffer>,
    pub is_cancelled: Cell<bool>,
}

impl Sandbox {
    pub fn new(world: &World) -> Rc<Self> {
        Rc::new(Self {
            commands: RefCell::default(),
            spent: RefCell::default(),
            last_ran: world.now().into(),
            is_wiped: Cell::new(false),
            changed: Notify::new(),
        })
    }

    pub fn runs(&self, program: &Rc<Program>) -> bool {
        let is_here = self.commands.borrow().values().any(|it| Rc::ptr_eq(&it.program, program));
        is_here && program.truth.borrow().status.is_none()
    }

    fn is_busy(&self) -> bool {
        self.commands.borrow().values().any(|command| command.output.borrow().exit().is_none())
    }

    pub fn idle_ms(&self, now: u64) -> u64 {
        if self.is_busy() { 0 } else { now - self.last_ran.get() }
    }

    pub fn wipe(&self) {
        self.is_wiped.set(true);
        self.commands.take();
        self.changed.notify_waiters();
    }

    pub async fn stop(&self) {
        until(&self.changed, || {
            for command in self.commands.borrow().values() {
                if !command.is_cancelled.replace(true) {
                    self.changed.notify_waiters();
                }
            }
            (!self.is_busy()).then_some(())
        })
        .await;
    }

    pub async fn serve(
        self: Rc<Self>,
        world: &Rc<World>,
        path: &[&str],
        message: &Message,
    ) -> Answer {
        let (id, body) = (path[0], &message.body[..]);
        let known = self.commands.borrow().get(id).cloned();
        let find = || known.clone().ok_or_else(|| refusal(ErrorCode::UnknownCommand));
        let heartbeat = message.query("heartbeatMs").unwrap_or(5_000).clamp(20, 5_000);
        let offset = message.query("offset").unwrap_or(0);
        // Waiters run only after this request has made its change.
        self.changed.notify_waiters();
        match (message.method, &path[1..]) {
            (Method::Put, []) => {
                let command = find().or_else(|_| self.start(world, id, body))?;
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
                stdin.borrow_mut().write(offset, body).expect("stdin was sent with a gap");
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

    fn start(self: &Rc<Self>, world: &Rc<World>, id: &str, body: &[u8]) -> Answer<Rc<Command>> {
        if self.spent.borrow().contains(id) {
            return Err(refusal(ErrorCode::CommandExpired));
        }
        let start: Start = serde_json::from_slice(body).unwrap();
        start.check().unwrap();
        let capacity = || world.one_of(&[700, 2_000, 1 << 20]);
        let command = Rc::new(Command {
            program: world.programs.borrow()[start.argv[0].parse::<usize>().unwrap()].clone(),
            output: OutputLog::with_capacity(capacity(), start.detached).into(),
            stdin: StdinBuffer::with_capacity(capacity(), start.stdin, start.stdin_open).into(),
            is_cancelled: Cell::new(false),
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
            Some(Piece::Exit(_)) if drops_exit => world.reach("exit record dropped"),
            Some(piece) => piece.as_frame().encode(&mut bytes),
            None => Frame::Heartbeat.encode(&mut bytes),
        }
        Ok(bytes)
    }
}
