//! Requests, from their arrival to their one reply.

use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::lease::{Lease, LeaseState};

use super::{Halt, Machine, Progress, Sandbox, Waiter};
use crate::effects::{Effect, Reply, Task};
use crate::request::{Action, Request, Target};
use crate::response::{Dialect, Response};
use crate::tasks::Work;

/// The protocol promises a reply within 5 s, the way here and back included.
const LONGEST_WAIT_MS: u64 = 4_000;
/// A 0.1 client repeats nothing, so what may pass is tried again for it, for this long.
const LONGEST_V1_WAIT_MS: u64 = 120_000;
const V1_RETRY_MS: u64 = 500;

impl Machine {
    pub(super) fn receive(&mut self, ticket: u64, mut request: Request) {
        // "The latest" is fixed now, so that a request which waits never reaches a successor.
        let latest = self.ledger.lease.as_ref().map(|lease| &lease.generation);
        let own = request.acquire().map(|acquire| &acquire.generation);
        request.target.generation = request.target.generation.as_ref().or(own).or(latest).cloned();
        let (arrived_at, awaits_start) = (self.now, false);
        self.waiters.push(Waiter {
            ticket,
            request,
            arrived_at,
            awaits_start,
            failure: None,
            probed: None,
        });
    }

    pub(super) fn hang_up(&mut self, ticket: u64) {
        if let Some(index) = self.waiters.iter().position(|waiter| waiter.ticket == ticket) {
            let waiter = self.waiters.remove(index);
            let error = ErrorBody::new(ErrorCode::Unavailable, "the client has gone");
            self.answer(&waiter, Err(error));
        }
    }

    pub(super) fn serve_waiters(&mut self) {
        for mut waiter in std::mem::take(&mut self.waiters) {
            match self.attempt(&mut waiter) {
                Ok(reply) => self.answer(&waiter, Ok(reply)),
                Err(Halt::Refuse(error)) => self.answer(&waiter, Err(error)),
                Err(Halt::Wait) => self.waiters.push(waiter),
            }
        }
    }

    fn answer(&mut self, waiter: &Waiter, result: Result<Reply, ErrorBody>) {
        let reply = result.unwrap_or_else(|error| {
            self.destroy_unclaimed_v1_lease(&waiter.request);
            Reply::Respond(Response::refusal(error, waiter.request.dialect))
        });
        self.tasks.forget(Work::Request(waiter.ticket));
        self.tasks.forget(Work::Patience(waiter.ticket));
        self.tasks.effects.push(Effect::Reply { ticket: waiter.ticket, reply });
    }

    /// Takes a request as far as it can go, within the time that its client will wait.
    fn attempt(&mut self, waiter: &mut Waiter) -> Progress<Reply> {
        let (work, patience) = (Work::Request(waiter.ticket), Work::Patience(waiter.ticket));
        // A 0.1 command has no id, so its relay is never tried again.
        let persists = waiter.request.dialect == Dialect::V1
            && !matches!(waiter.request.action, Action::Relay | Action::RelayFailed { .. });
        match self.serve(waiter) {
            Err(Halt::Wait) => {
                let ms = if persists { LONGEST_V1_WAIT_MS } else { LONGEST_WAIT_MS };
                self.tasks.run(patience, Task::Pause { ms }).ok_or(Halt::Wait)?;
                Err(waiter.failure.take().unwrap_or_else(|| self.too_slow()).into())
            }
            Err(Halt::Refuse(error))
                if persists
                    && error.error.is_passing()
                    && self.now < waiter.arrived_at + LONGEST_V1_WAIT_MS =>
            {
                self.tasks.run(work, Task::Pause { ms: V1_RETRY_MS }).ok_or(Halt::Wait)?;
                self.tasks.forget(work);
                (waiter.awaits_start, waiter.failure) = (false, None);
                self.attempt(waiter)
            }
            served => served,
        }
    }

    fn too_slow(&self) -> ErrorBody {
        let message = match (self.state(), &self.end_trouble) {
            (Some(LeaseState::Starting), _) => return self.still_starting(),
            (Some(LeaseState::Ending), Some(trouble)) => {
                format!("has an end that is not confirmed: {trouble}")
            }
            (Some(LeaseState::Ending), None) => "is still being removed".into(),
            _ => "has not answered yet".into(),
        };
        ErrorBody::new(
            ErrorCode::Unavailable,
            format!("the sandbox of lease {} {message}", self.id),
        )
    }

    fn serve(&mut self, waiter: &mut Waiter) -> Progress<Reply> {
        if matches!(self.sandbox, Sandbox::Unknown) && self.lease().is_ok() {
            return Err(Halt::Wait);
        }
        let (Request { target, action, .. }, work) =
            (&waiter.request.clone(), Work::Request(waiter.ticket));
        let response = match action {
            Action::Acquire(acquire) => Response::ok(&self.acquire(waiter, acquire)?),
            Action::Resume(resume) => Response::ok(&self.resume(work, target, resume)?),
            Action::Renew => Response::ok(&self.renew(target)?),
            Action::Keep { stop_commands } => {
                Response::ok(&self.keep(work, target, *stop_commands)?)
            }
            Action::Destroy { if_idle_ms } => {
                Response::ok(&self.destroy(work, target, *if_idle_ms)?)
            }
            Action::Show => Response::ok(&self.show(work)?),
            Action::Relay => return self.relay(target),
            Action::RelayFailed { status, cause } => {
                self.doubt_runner(work, target, *status, cause)?;
                return self.relay(target);
            }
            Action::Report => {
                let record = self.ledger.lease.is_some().then(|| self.ledger.encode());
                return Ok(Reply::Record { record, live: self.ledger.live_generation().is_some() });
            }
            Action::ProbeV1(settings) => Response::ok(&self.probe_v1(waiter, settings)?),
            Action::AcquireV1(settings) => Response::ok(&self.acquire_v1(waiter, settings)?),
            Action::ResumeV1(settings) => Response::ok(&self.resume_v1(work, target, settings)?),
            Action::ReleaseV1 { keep } => Response::ok(&self.release_v1(work, target, *keep)?),
        };
        Ok(Reply::Respond(response))
    }

    /// The path of a command: a look at the record, and nothing to save.
    fn relay(&mut self, target: &Target) -> Progress<Reply> {
        let now = self.now;
        let lease = self.running(target)?;
        lease.touch(now);
        let holder = target.holder.filter(|holder| lease.holders.claim(*holder));
        Ok(Reply::Relay {
            generation: lease.generation.clone(),
            boot_id: lease.boot.id.clone(),
            holder,
        })
    }

    fn show(&mut self, work: Work) -> Progress<Lease> {
        let status = match self.state() == Some(LeaseState::Running) {
            true => self.status(work).map(Some).or_else(|halt| match halt {
                Halt::Wait => Err(Halt::Wait),
                Halt::Refuse(_) => Ok(None),
            })?,
            false => None,
        };
        let events = self.ledger.lease.iter().flat_map(|lease| lease.events.clone()).collect();
        let commands = status.map(|status| status.commands).unwrap_or_default();
        Ok(Lease { commands, events, ..self.view(None)? })
    }
}
