//! One attachment to a command: what is known of the command, and the requests that its parts share.

use std::cell::Cell;

use bridge_wire::command::{Control, ControlRequest, Start};
use bridge_wire::egress::Secret;
use bridge_wire::error::ErrorCode;
use bridge_wire::ids::{CommandId, Generation, hex};
use serde::de::IgnoredAny;

use super::api;
use super::route::{CommandAction, Route};
use crate::call::Call;
use crate::dialect::watch::Watch;
use crate::error::{Error, Kind, Result};
use crate::link::{self, Attempt, Failure, RetryLimit};
use crate::platform::{Console, Response};
use crate::types::lease::Lease;

pub struct Session<'a> {
    pub(super) call: &'a Call<'a>,
    pub(super) console: &'a dyn Console,
    pub(super) lease: &'a Lease,
    generation: &'a Generation,
    id: CommandId,
    /// The values behind the placeholders in the command's variables.
    pub(super) secrets: Vec<Secret>,
    /// A connection to a port is one of many, so it buffers little and never queues for its start.
    pub(super) is_connection: bool,
    /// Whether the command starts the holder's agent.
    is_agent: bool,
    /// False for a client that only attaches. The runner drops no output for it that the starter
    /// is still owed.
    pub(super) is_starter: Cell<bool>,
    /// Whether the runner is known to have the command.
    pub(super) started: Watch<bool>,
    /// Whether a start may have arrived.
    in_doubt: Cell<bool>,
    /// Whether the command may be overwriting output that has not been delivered.
    pub(super) may_skip: Cell<bool>,
    /// The offset up to which output has gone to the console.
    pub(super) delivered: Cell<u64>,
    /// The offset that the runner last asked to have acknowledged.
    pub(super) checkpoint: Watch<u64>,
    pub(super) acknowledged: Cell<u64>,
    pub(super) cancelled: Cell<bool>,
}

impl<'a> Session<'a> {
    pub fn new(
        call: &'a Call<'a>,
        lease: &'a Lease,
        id: &CommandId,
        console: &'a dyn Console,
    ) -> Result<Self> {
        Ok(Self {
            call,
            console,
            lease,
            generation: lease.generation("naming a command by its id")?,
            id: id.clone(),
            secrets: Vec::new(),
            is_connection: false,
            is_agent: false,
            is_starter: Cell::new(true),
            started: Watch::default(),
            in_doubt: Cell::new(false),
            may_skip: Cell::new(false),
            delivered: Cell::new(0),
            checkpoint: Watch::default(),
            acknowledged: Cell::new(0),
            cancelled: Cell::new(false),
        })
    }

    /// For a command that nobody will ask for by its id.
    pub fn unnamed(call: &'a Call<'a>, lease: &'a Lease, console: &'a dyn Console) -> Result<Self> {
        Self::new(call, lease, &CommandId::from_random(call.random()), console)
    }

    pub fn for_agent(self) -> Self {
        Self { is_agent: true, ..self }
    }

    pub(super) fn route(&self, action: CommandAction) -> Route {
        let route = Route::command(&self.lease.id, self.generation, &self.id, &action);
        match action {
            CommandAction::STATUS | CommandAction::STDIN => route,
            _ => route.with("starter", self.is_starter.get()),
        }
    }

    /// The same, asking for three heartbeats within the silence that we put up with.
    pub(super) fn waiting_route(&self, action: CommandAction) -> Route {
        self.route(action).with("heartbeatMs", link::silence_limit(self.call).as_millis() / 3)
    }

    pub(super) async fn apply(&self, call: &Call<'_>, control: Control) -> Attempt<()> {
        let body = ControlRequest { key: hex(&call.random::<8>()), control };
        let route = self.route(CommandAction::CONTROL).json(&body);
        api::ask::<IgnoredAny>(call, RetryLimit::LEASE, &route).await.map(drop)
    }

    /// A start is in doubt from the moment that it leaves, since the call may end before its reply.
    pub(super) async fn send_start(&self, start: &Start) -> Attempt<Response> {
        let route =
            self.waiting_route(CommandAction::START).with_optional("holder", self.lease.holder());
        let route = route.with_optional("agent", self.is_agent.then_some(true));
        let route = Route { secrets: self.secrets.clone(), ..route.json(start) };
        let before = self.in_doubt.replace(true);
        let reply = api::open(self.call, &route).await;
        reply.inspect_err(|failure| self.in_doubt.set(before || failure.leaves_doubt()))
    }

    /// Adds to a failure what is known about the command.
    pub(super) fn explain(&self, failure: Failure) -> Error {
        let never_ran = failure.is(ErrorCode::UnknownCommand)
            || failure.is(ErrorCode::CommandExpired) && !self.started.get();
        if self.cancelled.get() && never_ran {
            return Error::new(
                Kind::Other,
                "cancelled",
                "the command was cancelled before any of its output came",
            );
        }
        let error = failure.into_error(self.call);
        let (kind, known) = match error.kind {
            Kind::LeaseLost | Kind::InvalidRequest => return error,
            _ if error.code == "over_budget" => return error,
            _ if error.code == "command_expired" && self.started.get() => {
                (Kind::OutcomeUnknown, "the command's exit status is not known".into())
            }
            _ if self.started.get() => (
                Kind::OutcomeUnknown,
                format!(
                    "the command started and {} bytes of its output came, but not its exit status",
                    self.delivered.get()
                ),
            ),
            _ if self.in_doubt.get() => (
                Kind::OutcomeUnknown,
                "the command may have started, and was not run a second time".into(),
            ),
            kind => (kind, "the command was not reached".into()),
        };
        Error { kind, message: format!("{known}: {}", error.message), ..error }
    }
}

/// Whether the command is gone, in which case the output stream has the last word.
pub(super) fn is_over(failure: &Failure) -> bool {
    failure.is(ErrorCode::CommandExpired) || failure.is(ErrorCode::LeaseLost)
}
