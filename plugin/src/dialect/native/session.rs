//! One attachment to a command. Four things go on at once, each retrying by itself: following the
//! output, acknowledging it, feeding stdin and passing on controls.

use std::cell::Cell;
use std::future::pending;
use std::time::Duration;

use bridge_wire::command::{Ack, Control, ControlRequest, Exit, Start};
use bridge_wire::error::ErrorCode;
use bridge_wire::ids::{CommandId, hex};
use futures_lite::FutureExt;
use serde::de::IgnoredAny;

use super::api::{self, encode};
use super::input::Backlog;
use super::latest::Latest;
use crate::call::Call;
use crate::commands::Status;
use crate::error::{Error, Kind, Result};
use crate::lease::Lease;
use crate::link::{self, Failure, Patience};
use crate::platform::{Console, Method, Response};

/// How long a request that only tidies up may hold back a result.
const TIDY_UP: Duration = Duration::from_secs(2);

pub struct Session<'a> {
    pub(super) call: &'a Call<'a>,
    pub(super) console: &'a dyn Console,
    /// The command's route.
    pub(super) route: String,
    /// Whether the runner is known to have the command.
    pub(super) started: Latest<bool>,
    /// Whether a start may have arrived.
    in_doubt: Cell<bool>,
    /// Whether the command may be overwriting output that has not been delivered.
    pub(super) may_skip: Cell<bool>,
    /// The offset up to which output has gone to the console.
    pub(super) delivered: Cell<u64>,
    /// The offset that the runner last asked to have acknowledged.
    pub(super) checkpoint: Latest<u64>,
    acknowledged: Cell<u64>,
    cancelled: Cell<bool>,
}

impl<'a> Session<'a> {
    pub fn new(
        call: &'a Call<'a>,
        lease: &Lease,
        id: &CommandId,
        console: &'a dyn Console,
    ) -> Result<Self> {
        Ok(Self {
            call,
            console,
            route: format!(
                "{}/commands/{id}",
                api::lease_route(lease, "naming a command by its id")?
            ),
            started: Latest::default(),
            in_doubt: Cell::new(false),
            may_skip: Cell::new(false),
            delivered: Cell::new(0),
            checkpoint: Latest::default(),
            acknowledged: Cell::new(0),
            cancelled: Cell::new(false),
        })
    }

    /// Starts the command and stays to its end.
    pub async fn run(&self, mut start: Start) -> Result<Status> {
        let backlog = Backlog::for_start(self.console, &mut start)?;
        let starved = Cell::new(None);
        let feed = async {
            self.started.until(|started| started).await;
            let Err(error) = self.feed(backlog).await else { return pending().await };
            // It must not go on as if it had been given all of its input.
            starved.set(Some(error.clone()));
            _ = self.apply(&self.call.within(TIDY_UP), Control::Cancel).await;
            Err(error)
        };
        let status = self.stay(Some(start)).or(feed).await;
        // A death by that cancel is not the command's own status.
        starved.take().map_or(status, Err)
    }

    /// Follows a command that has been started before.
    pub async fn attach(&self, offset: u64) -> Result<Status> {
        self.delivered.set(offset);
        self.may_skip.set(true);
        self.stay(None).await
    }

    /// Starts the command and leaves.
    pub async fn start(&self, start: &Start) -> Result<()> {
        let body = encode(start);
        let attempt = async || self.send_start(&self.route, &body).await.map(drop);
        link::persist(self.call, Patience::LEASE, attempt)
            .await
            .map_err(|failure| self.explain(failure))
    }

    pub async fn control(&self, control: Control) -> Result<()> {
        self.apply(self.call, control).await.map_err(|failure| failure.into_error(self.call))
    }

    async fn stay(&self, start: Option<Start>) -> Result<Status> {
        let follow = async { self.follow(start).await.map(status_of) };
        let status = link::in_time(self.call, follow.or(self.acknowledge()).or(self.steer()))
            .await
            .map_err(|failure| self.explain(failure))?;
        if self.checkpoint.get() > self.acknowledged.get() {
            // This frees the runner's memory early. The result doesn't depend on it.
            let ack = encode(&Ack { offset: self.delivered.get() });
            let (brief, route) = (self.call.within(TIDY_UP), format!("{}/ack", self.route));
            let once = api::ask_once::<IgnoredAny>(&brief, Method::Post, &route, &ack);
            _ = link::in_time(&brief, once).await;
        }
        Ok(status)
    }

    /// Ends only in failure: unacknowledged, the command would block for ever.
    async fn acknowledge(&self) -> std::result::Result<Status, Failure> {
        let route = format!("{}/ack", self.route);
        loop {
            self.checkpoint.until(|offset| offset > self.acknowledged.get()).await;
            let offset = self.delivered.get();
            match api::ask::<IgnoredAny>(
                self.call,
                Patience::LEASE,
                Method::Post,
                &route,
                &encode(&Ack { offset }),
            )
            .await
            {
                Err(failure) if !is_over(&failure) => return Err(failure),
                _ => self.acknowledged.set(offset),
            }
        }
    }

    async fn steer(&self) -> std::result::Result<Status, Failure> {
        loop {
            let control = self.console.next_control().await;
            // A cancel may overtake the start, which the runner then refuses.
            if control == Control::Cancel {
                self.cancelled.set(true);
            } else {
                self.started.until(|started| started).await;
            }
            if control == Control::Detach {
                self.may_skip.set(true);
            }
            match self.apply(self.call, control.clone()).await {
                Ok(()) if control == Control::Detach => return Ok(Status::Detached),
                Err(failure) if !is_over(&failure) => return Err(failure),
                _ => {}
            }
        }
    }

    async fn apply(&self, call: &Call<'_>, control: Control) -> std::result::Result<(), Failure> {
        let body = encode(&ControlRequest { key: hex(&call.random::<8>()), control });
        api::ask::<IgnoredAny>(
            call,
            Patience::LEASE,
            Method::Post,
            &format!("{}/control", self.route),
            &body,
        )
        .await
        .map(drop)
    }

    /// A start is in doubt from the moment that it leaves, since the call may end before its reply.
    pub(super) async fn send_start(
        &self,
        route: &str,
        body: &[u8],
    ) -> std::result::Result<Response, Failure> {
        let before = self.in_doubt.replace(true);
        let reply = api::open(self.call, Method::Put, route, body).await;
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

    /// The query that asks for three heartbeats within the silence that we put up with.
    pub(super) fn heartbeat(&self) -> String {
        format!("heartbeatMs={}", link::silence_limit(self.call).as_millis() / 3)
    }
}

/// Whether the command is gone, in which case the output stream has the last word.
pub(super) fn is_over(failure: &Failure) -> bool {
    failure.is(ErrorCode::CommandExpired) || failure.is(ErrorCode::LeaseLost)
}

fn status_of(exit: Exit) -> Status {
    match exit {
        Exit { timed_out: true, .. } => Status::TimedOut,
        Exit { exit_code: Some(code), .. } => Status::Exited(code),
        Exit { signal, .. } => Status::Signalled(signal.unwrap_or_default()),
    }
}
