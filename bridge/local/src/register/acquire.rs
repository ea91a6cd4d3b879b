//! How a lease begins, or is joined.

use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::ids::{Generation, LeaseId};
use bridge_wire::lease::{Acquire, LeaseState};

use super::{EndReason, Record, Register, lost};

const KEPT_JOINERS: usize = 4;

/// What to do about an acquire.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Acquired {
    /// The lease is recorded. Save it, start its sandbox, and report that or its failure.
    Start,
    /// A sandbox of this id is starting or ending. Ask again once that is over.
    Wait,
    /// Reply with this.
    Ready(Box<Record>),
    /// Check that this generation's runner answers, and then call [`Register::join`].
    Join(Generation),
}

impl Register {
    pub fn acquire(
        &mut self,
        id: &LeaseId,
        wish: &Acquire,
        now: u64,
    ) -> Result<Acquired, ErrorBody> {
        self.enforce_hard_deadline(id, now);
        let entry = self.entries.get(id);
        if entry.is_some_and(|entry| entry.ended.contains(&wish.generation)) {
            return Err(lost(id, self.record(id, &wish.generation).and_then(|it| it.end_reason)));
        }
        check(wish, now)?;
        let new = Record::new(wish, &self.limits, now);
        let Some(live) = entry.and_then(|entry| entry.live()) else { return self.create(id, new) };
        let generation = live.generation.clone();
        if live.state == LeaseState::Ending {
            Ok(Acquired::Wait)
        } else if generation != wish.generation && !(live.reusable && wish.reusable) {
            Err(invalid(format!("lease {id} is in use, and it or this acquire is not reusable"))
                .with_hint("choose another id, or destroy that lease"))
        } else if live.state == LeaseState::Starting {
            Ok(Acquired::Wait)
        } else if generation == wish.generation {
            self.repeat(id, &generation, now).map(|lease| Acquired::Ready(lease.into()))
        } else if (&live.instance_type, live.internet) == (&new.instance_type, new.internet) {
            self.touch(id, &generation, now).map(|()| Acquired::Join(generation))
        } else {
            self.end(id, &generation, EndReason::Destroyed, now);
            Ok(Acquired::Wait)
        }
    }

    fn create(&mut self, id: &LeaseId, lease: Record) -> Result<Acquired, ErrorBody> {
        let most = self.limits.max_leases;
        if self.live().count() >= most as usize {
            let message = format!("the bridge already holds {most} leases, its limit");
            return Err(ErrorBody::new(ErrorCode::LeaseLimit, message).with_hint(
                "see them with `host-harness lease list` and destroy some, or raise MAX_LEASES",
            ));
        }
        self.entries.entry(id.clone()).or_default().lease = Some(lease);
        self.changed.insert(id.clone());
        Ok(Acquired::Start)
    }

    /// The sandbox runs, and its workspace is `remote_cwd`. It is too late for one that is ending.
    pub fn started(&mut self, id: &LeaseId, generation: &Generation, remote_cwd: String, now: u64) {
        let hold = now.saturating_add(self.limits.hold_ms);
        if let Some(lease) =
            self.record(id, generation).filter(|it| it.state == LeaseState::Starting)
        {
            (lease.state, lease.remote_cwd) = (LeaseState::Running, remote_cwd);
            lease.held_until = lease.held_until.and(Some(hold));
            lease.touch(now);
            self.changed.insert(id.clone());
        }
    }

    /// Hands a reusable lease to a new owner, on that owner's terms. A late repeat leaves the terms
    /// as they are.
    pub fn join(
        &mut self,
        id: &LeaseId,
        generation: &Generation,
        wish: &Acquire,
        remote_cwd: String,
        now: u64,
    ) -> Result<Record, ErrorBody> {
        if self.get(id).is_some_and(|it| it.joiners.contains(&wish.generation)) {
            return self.repeat(id, generation, now);
        }
        let terms = Record::new(wish, &self.limits, now);
        self.amend(id, generation, now, |lease| {
            let (generation, turn, state, created_at) =
                (generation.clone(), lease.turn + 1, lease.state, lease.created_at);
            let joiners = [&wish.generation].into_iter().chain(&lease.joiners);
            let joiners = joiners.take(KEPT_JOINERS).cloned().collect();
            *lease = Record { generation, turn, state, created_at, remote_cwd, joiners, ..terms };
        })
    }

    /// An acquire that has had its effect is a sign of life, and no more.
    fn repeat(
        &mut self,
        id: &LeaseId,
        generation: &Generation,
        now: u64,
    ) -> Result<Record, ErrorBody> {
        self.touch(id, generation, now)?;
        self.renew(id, generation, now)
    }
}

fn invalid(message: impl Into<String>) -> ErrorBody {
    ErrorBody::new(ErrorCode::InvalidRequest, message)
}

fn check(wish: &Acquire, now: u64) -> Result<(), ErrorBody> {
    bridge_wire::command::Directory::check(&wish.cwd).map_err(invalid)?;
    if wish.sleep_after_ms == 0 && !wish.keep_alive {
        return Err(invalid("sleepAfterMs must be at least 1"));
    }
    match wish.expires_at {
        Some(at) if at <= now => Err(invalid(format!("expiresAt is {} ms in the past", now - at))
            .with_hint("ask for a later expiry, and check both machines' clocks")),
        _ => Ok(()),
    }
}
