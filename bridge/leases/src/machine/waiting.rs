//! Requests, from their arrival to their one reply.

use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::lease::Lease;
use bridge_wire::runner::RunnerStatus;

use super::setup::still_setting_up;
use super::{Awaited, Halt, Machine, Progress, Sandbox, Waiter, finished};
use crate::effects::{Effect, Reply, Task};
use crate::endpoint::Endpoint;
use crate::record::{Record, State};
use crate::request::{Action, Request, Target};
use crate::response::{Dialect, Response};
use crate::snapshot::Stage;
use crate::tasks::Work;

/// The protocol promises a reply within 5 s, the way here and back included.
const LONGEST_WAIT_MS: u64 = 4_000;
/// A 0.1 client repeats nothing, so what may pass is tried again for it, for this long.
const LONGEST_V1_WAIT_MS: u64 = 120_000;
const V1_RETRY_MS: u64 = 500;
/// Another machine has a client of its own to answer in time.
const LONGEST_MACHINE_WAIT_MS: u64 = 3_000;
/// A browser waits for a wake, and repeats nothing.
const LONGEST_VISIT_WAIT_MS: u64 = 60_000;

impl Machine {
    pub(super) fn receive(&mut self, ticket: u64, mut request: Request) {
        // "The latest" is fixed now, so that a request which waits never reaches a successor.
        let latest = self.ledger.lease.as_ref().map(|lease| &lease.generation);
        let own = request.acquire().map(|acquire| &acquire.generation);
        request.target.generation = request.target.generation.as_ref().or(own).or(latest).cloned();
        self.waiters.push(Waiter {
            ticket,
            work: Work::Request(ticket),
            request,
            arrived_at: self.now,
            awaits: None,
            has_acted: false,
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

    pub(super) fn is_start_awaited(&self) -> bool {
        self.waiters.iter().any(|waiter| waiter.awaits == Some(Awaited::Start))
    }

    pub(super) fn tell_waiters(&mut self, failed: Awaited, error: &ErrorBody) {
        for waiter in self.waiters.iter_mut().filter(|waiter| waiter.awaits == Some(failed)) {
            waiter.failure = Some(error.clone());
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
        let reply = result.unwrap_or_else(|mut error| {
            // These are refused before they reach a runner. One that fails there is `RelayFailed`.
            error.nothing_ran =
                matches!(waiter.request.action, Action::Relay | Action::RelayWithSecrets(_));
            self.destroy_unclaimed_v1_lease(&waiter.request);
            Reply::Respond(Response::refusal(error, waiter.request.dialect))
        });
        self.tasks.forget(waiter.work);
        self.tasks.forget(Work::Patience(waiter.ticket));
        self.tasks.effects.push(Effect::Reply { ticket: waiter.ticket, reply });
    }

    /// Takes a request as far as it can go, within the time that its client will wait.
    fn attempt(&mut self, waiter: &mut Waiter) -> Progress<Reply> {
        let patience = Work::Patience(waiter.ticket);
        // A 0.1 command has no id, so its relay is never tried again.
        let persists = waiter.request.dialect == Dialect::V1
            && !matches!(waiter.request.action, Action::Relay | Action::RelayFailed { .. });
        match self.serve(waiter) {
            Err(Halt::Wait) => {
                let ms = match (waiter.request.dialect, &waiter.request.action) {
                    (_, Action::RelayFailed { .. }) => LONGEST_WAIT_MS,
                    (Dialect::V1, _) => LONGEST_V1_WAIT_MS,
                    (_, Action::Between(_)) => LONGEST_MACHINE_WAIT_MS,
                    (_, Action::Visit { .. }) => LONGEST_VISIT_WAIT_MS,
                    _ => LONGEST_WAIT_MS,
                };
                self.tasks.run(patience, Task::Pause { ms }).ok_or(Halt::Wait)?;
                Err(waiter.failure.take().unwrap_or_else(|| self.too_slow()).into())
            }
            Err(Halt::Refuse(error))
                if persists
                    && error.error.is_passing()
                    && self.now < waiter.arrived_at + LONGEST_V1_WAIT_MS =>
            {
                self.tasks.run(waiter.work, Task::Pause { ms: V1_RETRY_MS }).ok_or(Halt::Wait)?;
                self.tasks.forget(waiter.work);
                waiter.awaits = None;
                waiter.failure = None;
                self.attempt(waiter)
            }
            served => served,
        }
    }

    fn too_slow(&self) -> ErrorBody {
        match &self.ledger.snapshot {
            Some(snapshot) if snapshot.is_setup => return still_setting_up(),
            Some(snapshot) => {
                let doing = if snapshot.stage == Stage::Making { "made" } else { "removed" };
                let message = format!("snapshot {} is still being {doing}", snapshot.name);
                return ErrorBody::new(ErrorCode::Unavailable, message);
            }
            None => {}
        }
        let is_awake = self.ledger.lease.as_ref().is_some_and(|lease| lease.sleep.is_awake());
        let message = match (self.state(), &self.end_trouble) {
            (Some(State::Running), _) if !is_awake => return self.unsettled(),
            (Some(State::Starting), _) => return self.still_starting(),
            (Some(State::Ending), Some(trouble)) => {
                format!("has an end that is not confirmed: {trouble}")
            }
            (Some(State::Ending), None) => "is still being removed".into(),
            _ => "has not answered yet".into(),
        };
        let message = format!("the sandbox of lease {} {message}", self.id);
        ErrorBody::new(ErrorCode::Unavailable, message)
    }

    fn serve(&mut self, waiter: &mut Waiter) -> Progress<Reply> {
        // A destroy is the way out when the sandbox can't be looked for.
        let Request { target, action, .. } = &waiter.request.clone();
        let cannot_wait =
            self.tasks.is_resting(Work::Starting) && matches!(action, Action::Destroy { .. });
        if matches!(self.sandbox, Sandbox::Unknown) && !cannot_wait && self.lease().is_ok() {
            return Err(Halt::Wait);
        }
        let response = match action {
            Action::Acquire(acquire) => Response::ok(&self.acquire(waiter, acquire)?),
            Action::Resume(resume) => Response::ok(&self.resume(waiter, resume)?),
            Action::Renew => Response::ok(&self.renew(target)?),
            Action::Keep(keep) => Response::ok(&self.keep(waiter, keep)?),
            Action::Destroy { if_idle_ms } => {
                Response::ok(&self.destroy(waiter.work, target, *if_idle_ms)?)
            }
            Action::Withdraw => {
                self.withdraw_acquire(waiter.work, target).map(|()| Response::done())?
            }
            Action::Show => Response::ok(&self.show(waiter)?),
            Action::Sleep(sleep) => Response::ok(&self.sleep_now(waiter, sleep.force)?),
            Action::Fetched => Response::ok(&self.fetched(target)?),
            Action::Relay => return self.relay_start(waiter),
            Action::RelayWithSecrets(secrets) => {
                self.keep_secrets(waiter, secrets)?;
                return self.relay_start(waiter);
            }
            Action::RelayControl => return Ok(self.awake_briefly(waiter)?.relay(target.holder)),
            Action::RelayIfAwake => return self.relay_if_awake(target),
            Action::RelayFailed { status, cause } => {
                self.doubt_runner(waiter.work, target, *status, cause)?;
                return self.relay_if_awake(target);
            }
            Action::Expose(expose) => Response::ok(&self.expose(waiter, expose)?),
            Action::Revoke { port } => self.revoke(waiter, *port).map(|()| Response::done())?,
            Action::Visit { port, token, deliberate } => {
                return self.visit(waiter, *port, token, *deliberate);
            }
            Action::OpenIngress(ingress) => {
                self.open_ingress(waiter, ingress).map(|()| Response::done())?
            }
            Action::Enter(ingress) => return self.let_in(target, ingress),
            Action::Network(change) => Response::ok(&self.change_network(waiter, change)?),
            Action::Outbound(outbound) => return self.judge(target, outbound).map(Reply::Outbound),
            Action::Meter => self.meter_now(waiter).map(|()| Response::done())?,
            Action::ListChains => Response::ok(&self.list_chains(waiter)?),
            &Action::ReadLog { chain, log, offset, length } => {
                return self.read_log(chain, log, offset, length);
            }
            Action::DiscardHistory => self.discard_history(waiter).map(|()| Response::done())?,
            Action::CaptureSnapshot { name, capture } => {
                Response::ok(&self.capture(name, capture)?)
            }
            Action::DeleteSnapshot => Response::ok(&self.delete_snapshot(&mut waiter.has_acted)?),
            Action::Between(request) => self.serve_machine(waiter, request)?,
            Action::Report => {
                let has_record = self.ledger.lease.is_some() || self.ledger.snapshot.is_some();
                let record = has_record.then(|| self.ledger.encode());
                return Ok(Reply::Record { record, slot: self.ledger.slot() });
            }
            Action::ProbeV1(settings) => Response::ok(&self.probe_v1(waiter, settings)?),
            Action::AcquireV1(settings) => Response::ok(&self.acquire_v1(waiter, settings)?),
            Action::ResumeV1(settings) => Response::ok(&self.resume_v1(waiter, settings)?),
            Action::ReleaseV1 { keep } => Response::ok(&self.release_v1(waiter, *keep)?),
        };
        Ok(Reply::Respond(response))
    }

    fn relay_start(&mut self, waiter: &mut Waiter) -> Progress<Reply> {
        let Target { holder, starts_agent, closing, .. } = waiter.request.target;
        if closing.is_none() {
            self.undisturbed.clear();
        }
        if starts_agent {
            self.admit_agent(waiter)?;
        }
        Ok(self.awake(waiter)?.relay(holder))
    }

    fn relay_if_awake(&mut self, target: &Target) -> Progress<Reply> {
        let now = self.now;
        let lease = self.still_awake(target)?;
        lease.touch(now);
        Ok(lease.relay(target.holder))
    }

    fn show(&mut self, waiter: &mut Waiter) -> Progress<Lease> {
        // What starts while the runner is being asked may be missing from its answer.
        if !std::mem::replace(&mut waiter.has_acted, true) {
            self.undisturbed.extend(waiter.request.target.closing);
        }
        let has_runner =
            self.lease().is_ok_and(|it| it.state == State::Running && it.sleep.files().is_none());
        let mut status = RunnerStatus::default();
        if has_runner {
            let asked = self.status_at(waiter.work, Endpoint::STATUS_WITH_PORTS, waiter.arrived_at);
            status = finished(asked)?.unwrap_or_default();
        }
        let events = self.ledger.lease.iter().flat_map(|lease| lease.events.clone()).collect();
        let RunnerStatus { commands, ports, .. } = status;
        Ok(Lease { commands, events, ports, ..self.view(None)? })
    }
}

impl Record {
    /// The path of a command: a look at the record, and nothing to save.
    pub(super) fn relay(&mut self, holder: Option<u64>) -> Reply {
        let holder = holder.filter(|holder| self.holders.claim(*holder));
        Reply::Relay { generation: self.generation.clone(), boot_id: self.boot.id.clone(), holder }
    }
}
