//! The tasks that a machine has begun, and their outcomes.
//!
//! A piece of work is written as one function that is called again after every event, from its
//! top, until it is through. Asking for a task that it has asked for before gives that task's
//! outcome and begins nothing. So each step of the work sees the record as it is now.

use serde::{Deserialize, Serialize};

use crate::effects::{Effect, Outcome, Task};
use crate::endpoint::Endpoint;

/// The piece of work that a task is part of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Work {
    Saving,
    /// Finding or starting the sandbox.
    Starting,
    /// One try at reaching a sandbox that is starting.
    Polling,
    Watching,
    /// Asking a runner whether it is idle.
    Checking,
    /// Stopping the commands of a holder that has stopped renewing.
    Clearing,
    /// Stopping the commands of a lease whose budget is spent.
    Halting,
    /// Telling the gateway that the budget is spent.
    Enforcing,
    /// The present phase of going to sleep.
    Sleeping,
    Copying,
    /// What this machine needs of another, outside any request.
    Asking,
    Metering,
    /// Asking a runner for its next step.
    Collecting,
    /// Writing that step to the logs.
    Storing,
    /// Deleting logs.
    Pruning,
    /// Asking for the last step before a hard end.
    Flushing,
    Ending,
    /// The steps of the request with this ticket.
    Request(u64),
    /// How long that request may wait.
    Patience(u64),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Begun {
    id: u64,
    work: Work,
    task: Task,
    outcome: Option<Outcome>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tasks {
    begun: Vec<Begun>,
    last_id: u64,
    /// The work that has failed, and is not tried again before the alarm.
    resting: Vec<Work>,
    /// What the present step has produced so far.
    #[serde(skip)]
    pub effects: Vec<Effect>,
}

impl Tasks {
    /// The outcome of this task, once it has one. The first call begins it.
    pub fn run(&mut self, work: Work, task: Task) -> Option<Outcome> {
        if let Some(known) = self.begun.iter().find(|it| it.work == work && it.task == task) {
            return known.outcome.clone();
        }
        self.last_id += 1;
        self.effects.push(Effect::Run { id: self.last_id, task: task.clone() });
        self.begun.push(Begun { id: self.last_id, work, task, outcome: None });
        None
    }

    /// For a task whose outcome changes nothing.
    pub fn begin_and_forget(&mut self, task: Task) {
        self.last_id += 1;
        self.effects.push(Effect::Run { id: self.last_id, task });
    }

    pub fn finish(&mut self, id: u64, outcome: Outcome) {
        if let Some(begun) = self.begun.iter_mut().find(|begun| begun.id == id) {
            begun.outcome = Some(outcome);
        }
    }

    pub fn is_under_way(&self, work: Work) -> bool {
        self.begun.iter().any(|begun| begun.work == work)
    }

    /// Whether any task of that work has yet to end.
    pub fn awaits(&self, work: Work) -> bool {
        self.begun.iter().any(|begun| begun.work == work && begun.outcome.is_none())
    }

    /// Whether a runner has yet to answer such a call.
    pub fn awaits_call(&self, endpoint: Endpoint) -> bool {
        let mut unfinished = self.begun.iter().filter(|begun| begun.outcome.is_none());
        unfinished.any(|it| matches!(&it.task, Task::Call(call) if call.path == endpoint.path()))
    }

    /// Takes the outcome of work that is one task, which can then be begun again.
    pub fn take(&mut self, work: Work) -> Option<Outcome> {
        let index = self.begun.iter().position(|it| it.work == work && it.outcome.is_some())?;
        self.begun.remove(index).outcome
    }

    /// Gives up the present try at a piece of work. It rests until the alarm, or until it is forgotten.
    pub fn rest(&mut self, work: Work) {
        self.forget(work);
        self.resting.push(work);
    }

    pub fn is_resting(&self, work: Work) -> bool {
        self.resting.contains(&work)
    }

    pub fn end_rests(&mut self) {
        self.resting.clear();
    }

    pub fn forget(&mut self, work: Work) {
        self.forget_all(|other| other == work);
    }

    /// Forgets every task that concerns one sandbox, so that no answer is taken for the next one's.
    pub fn forget_sandbox(&mut self) {
        let is_the_bridges = |work| {
            matches!(
                work,
                Work::Saving | Work::Metering | Work::Storing | Work::Pruning | Work::Patience(_)
            )
        };
        self.forget_all(|work| !is_the_bridges(work));
    }

    /// One that the present step has begun is called off, since it would act on a later record.
    fn forget_all(&mut self, is_meant: impl Fn(Work) -> bool) {
        self.resting.retain(|work| !is_meant(*work));
        for gone in self.begun.extract_if(.., |begun| is_meant(begun.work)) {
            self.effects
                .retain(|effect| !matches!(effect, Effect::Run { id, .. } if *id == gone.id));
        }
    }
}
