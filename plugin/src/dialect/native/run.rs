//! Staying with a command. Four things go on at once, each retrying by itself: following the
//! output, acknowledging it, feeding stdin and passing on controls.

use std::cell::Cell;
use std::future::pending;
use std::time::Duration;

use bridge_wire::command::{Ack, Control, Start};
use bridge_wire::lease::LeaseState;
use futures_lite::FutureExt;
use serde::de::IgnoredAny;

use super::api;
use super::backlog::Backlog;
use super::records::look_up;
use super::route::CommandAction;
use super::session::{Session, is_over};
use super::spending::over_budget;
use crate::error::{Error, Result};
use crate::link::{self, Attempt, RetryLimit};
use crate::secrets;
use crate::under_way::UnderWay;
use crate::wit::Status;

/// How long a request that only tidies up may hold back a result.
const TIDY_UP: Duration = Duration::from_secs(2);
/// Each acknowledgement that is under way makes the next wait for this much more output. So a few
/// overlap on a long link, and none on a short one.
const OVERLAP_BYTES: u64 = 1 << 20;

impl Session<'_> {
    /// Starts the command and stays to its end.
    pub async fn run(mut self, mut start: Start) -> Result<Status> {
        self.secrets = secrets::take_from_start(self.call, self.lease, &mut start)?;
        self.is_connection = start.is_connection();
        let backlog = Backlog::for_start(self.console, &mut start)?;
        let is_open = start.stdin_open;
        let starved = Cell::new(None);
        let feed = async {
            self.started.until(|started| started && is_open).await;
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
        self.is_starter.set(false);
        self.delivered.set(offset);
        self.may_skip.set(true);
        self.stay(None).await
    }

    /// Starts the command and leaves.
    pub async fn start(mut self, mut start: Start) -> Result<()> {
        self.secrets = secrets::take_from_start(self.call, self.lease, &mut start)?;
        let attempt = async || self.send_start(&start).await.map(drop);
        link::persist(self.call, RetryLimit::LEASE, attempt)
            .await
            .map_err(|failure| self.explain(failure))
    }

    pub async fn control(&self, control: Control) -> Result<()> {
        self.apply(self.call, control).await.map_err(|failure| failure.into_error(self.call))
    }

    async fn stay(&self, start: Option<Start>) -> Result<Status> {
        let follow = async { self.follow(start).await.map(Status::from) };
        let status = link::in_time(self.call, follow.or(self.acknowledge()).or(self.steer())).await;
        let status = match status {
            Ok(status) => status,
            Err(failure) => {
                let reason = if is_over(&failure) { self.spent_budget().await } else { None };
                return Err(reason.unwrap_or_else(|| self.explain(failure)));
            }
        };
        if self.checkpoint.get() > self.acknowledged.get() {
            // This frees the runner's memory early. The result doesn't depend on it.
            let offset = self.delivered.get();
            let route = self.route(CommandAction::ACKNOWLEDGE).json(&Ack { offset });
            let brief = self.call.within(TIDY_UP);
            let once = api::ask_once::<IgnoredAny>(&brief, &route);
            _ = link::in_time(&brief, once).await;
        }
        Ok(status)
    }

    /// A lease that its budget has put to sleep has forgotten its commands, and only its record says why.
    async fn spent_budget(&self) -> Option<Error> {
        if !self.started.get() {
            return None;
        }
        let record = look_up(&self.call.within(TIDY_UP), &self.lease.id).await.ok()?;
        over_budget(&record)
            .filter(|_| matches!(record.state, LeaseState::Running | LeaseState::Asleep))
    }

    /// Ends only in failure: unacknowledged, the command would block for ever.
    async fn acknowledge(&self) -> Attempt<Status> {
        let mut requests = UnderWay::new();
        let mut asked = 0;
        loop {
            let least = asked + requests.count() as u64 * OVERLAP_BYTES;
            let due = async {
                self.checkpoint.until(|offset| offset > least).await;
                None
            };
            match async { Some(requests.answer().await) }.or(due).await {
                None => {
                    asked = self.delivered.get();
                    requests.add(self.send_acknowledgement(asked));
                }
                Some(answer) => answer?,
            }
        }
    }

    async fn send_acknowledgement(&self, offset: u64) -> Attempt<()> {
        let route = self.route(CommandAction::ACKNOWLEDGE).json(&Ack { offset });
        match api::ask::<IgnoredAny>(self.call, RetryLimit::LEASE, &route).await {
            Err(failure) if !is_over(&failure) => return Err(failure),
            _ => self.acknowledged.set(self.acknowledged.get().max(offset)),
        }
        Ok(())
    }

    async fn steer(&self) -> Attempt<Status> {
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
}
