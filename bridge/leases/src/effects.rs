//! What a bridge tells a machine, and what the machine has it do.

use bridge_wire::error::ErrorBody;
use bridge_wire::ids::Generation;
use bridge_wire::lease::StopCause;
use bridge_wire::spec::Spec;
use serde::{Deserialize, Serialize};

use crate::request::Request;
use crate::response::Response;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Event {
    /// The bridge picks `ticket`, which no other waiting request has. It gets exactly one reply.
    Request { ticket: u64, request: Request },
    /// Nobody waits for that reply any more.
    HungUp { ticket: u64 },
    /// The alarm has rung, or the machine has just been loaded. It does no harm at any other time.
    Alarm,
    /// A task has ended. The machine ignores one that it has lost interest in.
    Done { task: u64, outcome: Outcome },
}

/// The result of one step.
#[derive(Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Output {
    /// To be begun in this order.
    pub effects: Vec<Effect>,
    /// Set the alarm to this time, unless it is set for an earlier one. It must outlast an eviction.
    pub alarm_at: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Effect {
    /// Begin this, and report its end as [`Event::Done`].
    Run {
        id: u64,
        task: Task,
    },
    Reply {
        ticket: u64,
        reply: Reply,
    },
    /// `event` is a word for programs. No message holds a secret.
    Log {
        level: Level,
        event: &'static str,
        message: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Level {
    Info,
    Warn,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Reply {
    Respond(Response),
    /// Pass the request on to this runner, saying whose it is. After [`RelayFailed`], pass the
    /// runner's answer back as it is.
    ///
    /// If this is a step's only effect, the same request gets it again until the alarm's time or
    /// the next event. A bridge may answer those itself, and give the machine only the last.
    ///
    /// [`RelayFailed`]: crate::Action::RelayFailed
    Relay {
        generation: Generation,
        boot_id: Option<String>,
        holder: Option<u64>,
    },
    /// For [`Report`](crate::Action::Report): none if the id has no lease.
    Record {
        record: Option<String>,
        live: bool,
    },
}

/// Each ends as [`Outcome::Done`] or [`Outcome::Failed`], unless it says otherwise.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Task {
    /// Replace the stored record, or with None remove it. Write it before the next effect begins.
    Save {
        record: Option<String>,
    },
    /// Take one of the bridge's slots for this id, or end as [`Outcome::Full`].
    TakeSlot {
        max_leases: u32,
    },
    FreeSlot,
    /// Ends as [`Outcome::Running`].
    Start(Box<Launch>),
    /// Look for the sandbox that an earlier machine left: [`Outcome::Running`] or [`Outcome::Stopped`].
    Find {
        generation: Generation,
    },
    /// Ends as [`Outcome::Stopped`], when the sandbox has.
    Watch,
    /// Ends as [`Outcome::Answered`], if the runner answers at all.
    Call(RunnerCall),
    /// Give up any start that is under way and end the sandbox. It is done only on proof.
    Destroy {
        generation: Generation,
    },
    Pause {
        ms: u64,
    },
}

/// The sandbox to start.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Launch {
    pub generation: Generation,
    pub instance_type: String,
    pub internet: bool,
    /// With its network filled in, and its variables' values.
    pub spec: Spec,
}

/// A request of the bridge's own to a runner.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunnerCall {
    pub path: String,
    /// JSON to POST; without any it is a GET.
    pub body: Option<String>,
    pub boot_id: Option<String>,
    pub timeout_ms: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Outcome {
    Done,
    Failed {
        error: ErrorBody,
    },
    Full,
    /// All that follows is optional. The times are what a [`Backstop`](crate::Backstop) last said,
    /// which may be later than the stored record.
    Running {
        isolation: Option<String>,
        active_at: Option<u64>,
        abandoned_at: Option<u64>,
    },
    Stopped {
        cause: StopCause,
    },
    Answered {
        status: u16,
        body: String,
    },
}
