//! The state machine of one lease id: `step(event, now)` gives the effects to carry out.

mod acquire;
mod asking;
mod copies;
mod ending;
mod gateway;
mod history;
mod ingress;
mod life;
mod network;
mod preinstall;
mod prepare;
mod previews;
mod recording;
mod release;
mod runner;
mod setup;
mod sleep;
mod snapshot;
mod start;
mod steps;
mod timers;
mod unfetched;
mod usage;
mod v1;
mod waiting;
mod wake;

use std::collections::BTreeSet;

use bridge_wire::egress::gateway::Rules;
use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::history::{Chain, Position, Step};
use bridge_wire::ids::{Generation, LeaseId, LeaseRef};
use bridge_wire::lease::Lease;
use serde::{Deserialize, Serialize};

use crate::deadlines::Backstop;
use crate::effects::{Event, Launch, Outcome, Output, Task};
use crate::ledger::Ledger;
use crate::policy::Policy;
use crate::record::{Record, State};
use crate::request::{Request, Target};
use crate::sleep::SavedFiles;
use crate::tasks::{Tasks, Work};
use crate::usage::Entry;
use crate::vault::Vault;

/// Only its [`Ledger`] and its vault are stored. The rest is work under way, which a new machine takes up again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Machine {
    id: LeaseId,
    policy: Policy,
    ledger: Ledger,
    vault: Vault,
    tasks: Tasks,
    waiters: Vec<Waiter>,
    sandbox: Sandbox,
    /// That of the latest sandbox, if it has one.
    gateway: Option<Gateway>,
    /// Whether the ledger has changed since it was last given to be saved. Activity is no change.
    changed: bool,
    /// Why the last save failed, if it did.
    save_error: Option<ErrorBody>,
    /// Why the end of the lease is not confirmed yet.
    end_trouble: Option<String>,
    /// What the book was last sent.
    metering: Vec<Entry>,
    copies: Vec<Copying>,
    incoming: Option<Box<Incoming>>,
    /// The files that a fork started with, for as long as it has run no command.
    untouched: Option<SavedFiles>,
    /// The attempts to close the lease that have looked at it since anyone else started a command.
    undisturbed: BTreeSet<u32>,
    /// Whether the lease has come awake, and the stored record has yet to say so.
    wake_is_unrecorded: bool,
    now: u64,
}

/// How far this machine has got with the sandbox of an open lease.
#[derive(Clone, Debug, Serialize, Deserialize)]
enum Sandbox {
    /// An earlier machine recorded the lease.
    Unknown,
    /// It is yet to be started. `before` is put back if the bridge turns out to be full.
    Planned { plan: Plan, before: Option<Box<Record>> },
    /// The lease's saved files are all that counts.
    Absent,
    /// It is yet to be started from those files.
    Waking { launch: Box<Launch> },
    /// It runs, and its runner has been asked this many times whether it is ready.
    Running { polls: u32 },
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Gateway {
    /// What it is known to go by.
    rules: Option<Rules>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Plan {
    Launch(Box<Launch>),
    /// What to launch is yet to be learned from this lease.
    Fork(LeaseRef),
}

/// A copy of the lease's files that is being made, or that its asker has yet to hear of.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Copying {
    key: Generation,
    result: Option<Result<SavedFiles, ErrorBody>>,
}

/// A step of the history that is being stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Incoming {
    step: Step,
    /// As it is without that step.
    chain: Chain,
    position: Position,
    /// How often each host had been reached.
    reached: Vec<u64>,
}

/// A request that has not had its reply.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Waiter {
    ticket: u64,
    work: Work,
    request: Request,
    arrived_at: u64,
    awaits: Option<Awaited>,
    /// Whether it has made its change, which it must not make again at each step.
    has_acted: bool,
    failure: Option<ErrorBody>,
    /// The reply to a 0.1 probe, while its sandbox is being destroyed.
    probed: Option<Result<serde_json::Value, ErrorBody>>,
}

/// What a request has waited for, so that it is told if that fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Awaited {
    /// The start or the wake that is under way.
    Start,
    Sleep,
}

/// Why a piece of work can't go on.
enum Halt {
    /// It is called again after the next event.
    Wait,
    Refuse(ErrorBody),
}

impl From<ErrorBody> for Halt {
    fn from(error: ErrorBody) -> Self {
        Self::Refuse(error)
    }
}

type Progress<T> = Result<T, Halt>;

/// Waits for a piece of work to end, and leaves its refusal for the caller to deal with.
fn finished<T>(progress: Progress<T>) -> Progress<Result<T, ErrorBody>> {
    match progress {
        Ok(value) => Ok(Ok(value)),
        Err(Halt::Refuse(error)) => Ok(Err(error)),
        Err(Halt::Wait) => Err(Halt::Wait),
    }
}

impl Machine {
    /// Give one that was loaded from storage [`Event::Alarm`], or any other event, to take it up.
    pub fn new(id: LeaseId, policy: Policy, mut ledger: Ledger, vault: Option<&str>) -> Self {
        if let (Some(lease), Ok(limits)) = (&mut ledger.lease, &policy.limits) {
            lease.limits = *limits;
        }
        Self {
            id,
            policy,
            ledger,
            vault: Vault::decode(vault),
            tasks: Tasks::default(),
            waiters: Vec::new(),
            sandbox: Sandbox::Unknown,
            gateway: None,
            changed: false,
            save_error: None,
            end_trouble: None,
            metering: Vec::new(),
            copies: Vec::new(),
            incoming: None,
            untouched: None,
            undisturbed: BTreeSet::new(),
            wake_is_unrecorded: false,
            now: 0,
        }
    }

    pub fn step(&mut self, event: Event, now: u64) -> Output {
        self.now = now;
        let is_alarm = event == Event::Alarm;
        match event {
            Event::Request { ticket, request } => self.receive(ticket, request),
            Event::HungUp { ticket } => self.hang_up(ticket),
            Event::Alarm => {
                self.tasks.end_rests();
                self.changed = self.save_error.is_some();
            }
            Event::Done { task, outcome } => {
                self.add_counts(&outcome);
                self.tasks.finish(task, outcome);
            }
        }
        self.note_save();
        // What a request does may end or begin a sandbox, and that may let another request go on.
        loop {
            let before = self.standing();
            self.tend(is_alarm);
            self.serve_waiters();
            if self.standing() == before {
                break;
            }
        }
        let rest = std::mem::take(&mut self.tasks.effects);
        self.save();
        let mut effects = std::mem::take(&mut self.tasks.effects);
        effects.extend(rest);
        Output { effects, alarm_at: self.alarm_at() }
    }

    /// All that one piece of work may wait for another to change.
    fn standing(&self) -> impl PartialEq + use<> {
        let lease = self.ledger.lease.as_ref().map(|lease| (lease.state, lease.sleep.clone()));
        let stage = self.ledger.snapshot.as_ref().map(|it| std::mem::discriminant(&it.stage));
        let copy = self.copies.iter().find(|copy| copy.result.is_none()).map(|it| it.key.clone());
        let history = (self.ledger.history.last_step, self.ledger.history.has_strays);
        (lease, stage, copy, history, self.waiters.len())
    }

    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// Whether it holds nothing, so that the bridge can drop it.
    pub fn is_empty(&self) -> bool {
        let is_saved = !self.tasks.is_under_way(Work::Saving) && self.save_error.is_none();
        self.ledger == Ledger::default() && self.waiters.is_empty() && is_saved
    }

    /// None unless a lease is open.
    pub fn backstop(&self) -> Option<Backstop> {
        Some(self.ledger.open_lease()?.backstop(self.policy.start_limit_ms))
    }

    fn state(&self) -> Option<State> {
        self.ledger.lease.as_ref().map(|lease| lease.state)
    }

    /// The outcome of a task, unless it is yet to come or is a failure.
    fn run(&mut self, work: Work, task: Task) -> Progress<Outcome> {
        match self.tasks.run(work, task).ok_or(Halt::Wait)? {
            Outcome::Failed { error } => Err(error.into()),
            outcome => Ok(outcome),
        }
    }

    /// The lease whose end is yet to be decided.
    fn lease(&mut self) -> Progress<&mut Record> {
        self.open(&Target::default())
    }

    fn lease_and_policy(&mut self) -> Progress<(&mut Record, &Policy)> {
        self.lease()?;
        Ok((self.ledger.lease.as_mut().ok_or(Halt::Wait)?, &self.policy))
    }

    /// The lease that a request names, if its end is yet to be decided.
    fn open(&mut self, target: &Target) -> Progress<&mut Record> {
        let named = target.generation.as_ref();
        if !self.ledger.open_lease().is_some_and(|lease| lease.is(named)) {
            return Err(self.ledger.lost(&self.id, named).into());
        }
        self.ledger.lease.as_mut().ok_or(Halt::Wait)
    }

    /// The same, if it takes commands.
    fn running(&mut self, target: &Target) -> Progress<&mut Record> {
        if self.open(target)?.state == State::Starting {
            return Err(self.still_starting().into());
        }
        self.open(target)
    }

    fn view(&self, holder: Option<u64>) -> Progress<Lease> {
        let lease = self.ledger.view(&self.id, &self.policy, self.now);
        Ok(Lease { holder, ..lease.ok_or_else(|| self.ledger.lost(&self.id, None))? })
    }

    fn busy(&self, why: &str) -> ErrorBody {
        ErrorBody::new(ErrorCode::LeaseBusy, format!("lease {} is in use: {why}", self.id))
    }
}
