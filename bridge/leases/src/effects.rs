//! What a bridge tells a machine, and what the machine has it do.

use bridge_wire::egress::gateway::Rules;
use bridge_wire::egress::{Asked, Verdict};
use bridge_wire::error::ErrorBody;
use bridge_wire::history::Log;
use bridge_wire::ids::{Generation, LeaseId};
use bridge_wire::lease::{Isolation, StopCause};
use bridge_wire::spec::Spec;
use serde::{Deserialize, Serialize};

use crate::request::Request;
use crate::response::Response;
use crate::slots::Slot;
use crate::usage::Entry;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS), ts(rename = "CoreEvent"))]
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
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct Output {
    /// To be begun in this order.
    pub effects: Vec<Effect>,
    /// Set the alarm to this time, unless it is set for an earlier one. It must outlast an eviction.
    pub alarm_at: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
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
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub enum Level {
    Info,
    Warn,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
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
    /// Give this request to that id's machine instead. The same request always gets the same one.
    Redirect {
        id: LeaseId,
        request: Box<Request>,
    },
    /// For [`Outbound`](crate::Action::Outbound). It may hold secrets.
    Outbound(Verdict),
    /// For [`ReadLog`](crate::Action::ReadLog): answer with these bytes of this id's history.
    Log {
        chain: u64,
        log: Log,
        offset: u64,
        length: u64,
    },
    /// For [`Report`](crate::Action::Report): no record if the id has neither a lease nor a
    /// snapshot, and no slot if it should have none.
    Record {
        record: Option<String>,
        slot: Option<Slot>,
    },
}

/// Each ends as [`Outcome::Done`] or [`Outcome::Failed`], unless it says otherwise.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub enum Task {
    /// Replace the stored record, or with None remove it. Write it before the next effect begins.
    ///
    /// `vault` is replaced or removed likewise, and first. It holds secrets, so it is kept apart from
    /// the record and goes nowhere but back to [`Machine::new`](crate::Machine::new).
    Save {
        record: Option<String>,
        vault: Option<String>,
    },
    /// Give this id a slot of this kind, in place of any that it has. If `most` other ids have one
    /// already, change nothing and end as [`Outcome::Full`].
    TakeSlot {
        slot: Slot,
        most: u32,
    },
    FreeSlot,
    /// Say what a sandbox with no saved files would start from now, such as the image that this
    /// name stands for. Ends as [`Outcome::Identified`].
    Identify {
        image: Option<String>,
    },
    /// Ends as [`Outcome::Running`].
    Start(Box<Launch>),
    /// Look for the sandbox that an earlier machine left: [`Outcome::Running`] or [`Outcome::Stopped`].
    /// That may be during any other task, or after a `Stop`.
    Find {
        generation: Generation,
    },
    /// Ends as [`Outcome::Stopped`], when the sandbox has.
    Watch,
    /// Ends as [`Outcome::Answered`], if the runner answers at all.
    Call(RunnerCall),
    /// Make the running sandbox's files outlast it and its machine, for a start from
    /// [`Origin::Own`]. It runs on. Ends as [`Outcome::Saved`], once that is durable.
    SaveFiles {
        generation: Generation,
    },
    /// Give up any start that is under way and end the sandbox, but keep its files. It is done only
    /// on proof.
    Stop {
        generation: Generation,
    },
    /// Make a copy of the generation's files that never changes, and keep it under `key` in place of
    /// any that is there. `asleep` is their handle if no sandbox runs. Ends as [`Outcome::Saved`].
    CopyFiles {
        generation: Generation,
        key: Generation,
        asleep: Option<String>,
    },
    /// Give up any start that is under way, end the sandbox, and remove its files. Also give up and
    /// remove any copy whose key this is. It is done only on proof.
    Destroy {
        generation: Generation,
    },
    /// Give a request to another id's machine. Its response is the [`Outcome::Answered`].
    Ask {
        id: LeaseId,
        request: Box<Request>,
    },
    /// Put these in the bridge's usage book, durably.
    Meter {
        entries: Vec<Entry>,
    },
    /// Ends as [`Outcome::Spent`]: the sum of the usage book for that day.
    ReadSpent {
        day: u32,
    },
    /// The lease allows less than it did. Close the outbound connections that are open, and with
    /// `port` the visitors' connections to that port instead.
    Disconnect {
        port: Option<u16>,
    },
    /// Have the sandbox's gateway go by these rules, and close the connections that they forbid.
    /// Of two such tasks, the later one's rules stand. Ends as [`Outcome::Counted`].
    Enforce {
        rules: Rules,
    },
    /// Write to a log of this id's history, in place of all that it has from the offset `at` on. It
    /// must be as durable as a record. It fails unless exactly the bytes that were announced arrive.
    Append {
        chain: u64,
        log: Log,
        at: u64,
        source: Source,
    },
    /// Delete the logs of every chain but these.
    Prune {
        keep: Vec<u64>,
    },
    Pause {
        ms: u64,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub enum Source {
    Text {
        text: String,
    },
    /// The body of a GET. With no bytes, nothing need be asked.
    Runner {
        path: String,
        boot_id: String,
        bytes: u64,
    },
}

/// The sandbox to start.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct Launch {
    pub generation: Generation,
    /// With its instance type, image and network filled in, and its variables' values. With `egress`
    /// and no gateway its network is `none`, and each connection is asked about as an
    /// [`Outbound`](crate::Action::Outbound).
    pub spec: Spec,
    /// The files that it starts with, if not its image's alone. If they are gone for good the start
    /// fails as `lease_lost`. Any other failure must leave them as they were.
    pub origin: Option<Origin>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub enum Origin {
    /// Its own, from [`Task::SaveFiles`]: it wakes.
    Own { handle: String },
    /// The copy under this key, which others share and which must stay as it is.
    Snapshot { key: Generation, handle: String },
    /// The copy whose key is its own generation, which it may use up.
    Fork { handle: String },
}

/// A request of the bridge's own to a runner.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct RunnerCall {
    pub path: String,
    /// JSON to POST; without any it is a GET.
    pub body: Option<String>,
    pub boot_id: Option<String>,
    pub timeout_ms: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub enum Outcome {
    Done,
    Failed {
        error: ErrorBody,
    },
    Full,
    /// All that follows is optional. The times are what a [`Backstop`](crate::Backstop) last said,
    /// which may be later than the stored record.
    Running {
        isolation: Option<Isolation>,
        active_at: Option<u64>,
        abandoned_at: Option<u64>,
        has_gateway: Option<bool>,
    },
    /// `at` is when, if that may be long ago. `kept` is the handle of its files if they have
    /// outlasted it whole, as [`Backstop::keeps_files`](crate::Backstop::keeps_files) asks.
    Stopped {
        cause: StopCause,
        at: Option<u64>,
        kept: Option<String>,
    },
    /// `handle` is the bridge's own name for those files.
    Saved {
        handle: String,
        bytes: Option<u64>,
    },
    /// Any text that changes when what was asked about does.
    Identified {
        system: String,
    },
    /// What the sandbox has asked for since the last such outcome.
    Counted {
        asked: Vec<Asked>,
        unlisted: u64,
    },
    Spent {
        nano_usd: u64,
    },
    Answered {
        status: u16,
        body: String,
    },
}
