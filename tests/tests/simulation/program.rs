//! What stands for a process: a script of reads, writes and pauses, and a record of what it did.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use bridge_wire::command::Exit;
use bridge_wire::frame::Stream;
use futures_lite::FutureExt;
use plugin::wit::{self, Status};

use crate::runner::{Command, Sandbox};
use crate::world::{World, sleep, until};

pub enum Step {
    Write(Stream, Vec<u8>),
    Sleep(u64),
    /// Copies stdin to stdout, to its end.
    Echo,
}

pub struct Program {
    steps: Vec<Step>,
    status: Status,
    pub truth: RefCell<Truth>,
    /// The programs whose writes it must find in its sandbox.
    pub needs: RefCell<BTreeSet<usize>>,
    index: usize,
}

#[derive(Default)]
pub struct Truth {
    pub runs: u32,
    pub written: Vec<(Stream, u8)>,
    pub read: Vec<u8>,
    pub read_to_end: bool,
    pub signals: u32,
    pub status: Option<Status>,
}

impl Program {
    /// Gives it with the command that runs it.
    pub fn install(world: &World, steps: Vec<Step>, timeout: u64) -> (Rc<Self>, wit::Command) {
        let status = match world.pick(..8) {
            0 => Status::Signalled("SIGSEGV".into()),
            _ => Status::Exited(world.one_of(&[0, 0, 1, 124, 137])),
        };
        let mut programs = world.programs.borrow_mut();
        let index = programs.len();
        let truth = Default::default();
        let needs = Default::default();
        let program = Rc::new(Self { steps, status, truth, needs, index });
        let argv = vec![index.to_string()];
        programs.push(program.clone());
        (program, wit::Command { argv, timeout_ms: Some(timeout), ..Default::default() })
    }
}

impl Command {
    pub async fn run(self: Rc<Self>, world: Rc<World>, sandbox: Rc<Sandbox>, timeout: u64) {
        self.program.truth.borrow_mut().runs += 1;
        let is_whole = self.program.needs.borrow().is_subset(&sandbox.files.borrow().written);
        assert!(is_whole, "an acknowledged write was lost");
        let overdue = async {
            sleep(timeout).await;
            Status::TimedOut
        };
        let killed = until(&sandbox.changed, || {
            let is_killed = self.is_cancelled.get() || sandbox.is_wiped.get();
            is_killed.then(|| Status::Signalled("SIGTERM".into()))
        });
        let status = killed.or(overdue).or(self.perform(&world, &sandbox)).await;
        let (exit_code, signal) = match &status {
            Status::Exited(code) => (Some(*code), None),
            Status::Signalled(name) => (None, Some(name.clone())),
            _ => (None, Some("SIGTERM".into())),
        };
        let timed_out = status == Status::TimedOut;
        let exit = Exit { exit_code, signal, timed_out, output_bytes: 0, duration_ms: 0 };
        self.output.borrow_mut().finish(exit);
        self.stdin.borrow_mut().abandon();
        self.program.truth.borrow_mut().status = Some(status);
        sandbox.last_ran.set(world.now());
        sandbox.changed.notify_waiters();
    }

    async fn perform(&self, world: &World, sandbox: &Sandbox) -> Status {
        for step in &self.program.steps {
            match step {
                Step::Write(stream, bytes) => self.write(world, sandbox, *stream, bytes).await,
                Step::Sleep(ms) => sleep(*ms).await,
                Step::Echo => {
                    while let Some(bytes) = self.read(sandbox).await {
                        self.write(world, sandbox, Stream::Stdout, &bytes).await;
                    }
                    self.program.truth.borrow_mut().read_to_end = true;
                }
            }
        }
        sandbox.files.borrow_mut().written.insert(self.program.index);
        self.program.status.clone()
    }

    async fn read(&self, sandbox: &Sandbox) -> Option<Vec<u8>> {
        let bytes = until(&sandbox.changed, || {
            let stdin = self.stdin.borrow();
            (stdin.is_spent() || !stdin.pending().is_empty()).then(|| stdin.pending().to_vec())
        })
        .await;
        self.stdin.borrow_mut().consume(bytes.len());
        self.program.truth.borrow_mut().read.extend(&bytes);
        sandbox.changed.notify_waiters();
        (!bytes.is_empty()).then_some(bytes)
    }

    async fn write(&self, world: &World, sandbox: &Sandbox, stream: Stream, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let room = || self.output.borrow().room();
            if room() == 0 {
                world.reach("log full");
            }
            let room = until(&sandbox.changed, || Some(room()).filter(|room| *room > 0)).await;
            let part = bytes.split_off(..room.min(bytes.len())).unwrap();
            self.output.borrow_mut().append(stream, part.to_vec().into());
            self.program.truth.borrow_mut().written.extend(part.iter().map(|byte| (stream, *byte)));
            sandbox.changed.notify_waiters();
        }
    }
}
