//! How a run leaves a lease: by keeping it for the next, or by destroying it.

use bridge_wire::lease::{EndReason, Ended, Keep, Lease};
use bridge_wire::runner::Stop;

use super::{Halt, Machine, Progress, Waiter, finished};
use crate::effects::Task;
use crate::record::{Record, State};
use crate::request::Target;
use crate::sleep::Phase;
use crate::tasks::Work;

/// How long a release waits for the sleep that it has set off. A slower one goes on afterwards.
const SLEEP_WAIT_MS: u64 = 3_000;

impl Machine {
    pub(super) fn keep(&mut self, waiter: &mut Waiter, keep: &Keep) -> Progress<Lease> {
        let Keep { stop_commands, sleep, ref seen_holders } = *keep;
        let target = &waiter.request.target.clone();
        let now = self.now;
        let lease = self.running(target)?;
        if let Some(seen) = seen_holders
            && lease.holders.present.iter().any(|holder| !seen.contains(&holder.id))
        {
            let error = self.busy("a run has taken it up since its release was asked for");
            return Err(error.with_hint("release it again, if that run is to leave too").into());
        }
        lease.touch(now);
        if sleep {
            self.keep_files(waiter.work)?;
        }
        let has_left = self.release(target.holder)?;
        // That was the last holder of a lease that another run has destroyed.
        let lease = self.open(target)?;
        let is_free = lease.sleep.files().is_none() && !lease.holders.has_other_than(None);
        // A run's late repeat is no reason to stop what has been left running since.
        let is_meant = sleep || lease.sleeps_at_release() && (has_left || target.holder.is_none());
        if !std::mem::replace(&mut waiter.has_acted, true) && is_free && is_meant {
            lease.sleep.due_at = Some(now);
            self.changed = true;
        }
        if stop_commands {
            self.stop_commands(waiter.work, Stop { holder: target.holder, spare_unowned: false })?;
        }
        let sleep = &self.lease()?.sleep;
        if sleep.due_at.is_some() && sleep.failures.is_none()
            || matches!(sleep.phase, Phase::Stopping { .. })
        {
            self.run(waiter.work, Task::Pause { ms: SLEEP_WAIT_MS })?;
        }
        self.view(None)
    }

    /// From now on the lease sleeps rather than ends, even if its first save fails.
    fn keep_files(&mut self, work: Work) -> Progress<()> {
        let lease = self.lease()?;
        let is_awake = lease.sleep.is_awake();
        self.changed |= !std::mem::replace(&mut lease.terms.sleeps, true);
        // Another run's destroy does not speak for the work of this one.
        self.lease()?.destroy_when_free &= self.lease()?.unfetched_by.is_some();
        if is_awake { self.prepare_runner(work) } else { Ok(()) }
    }

    /// Says whether anyone was there to leave.
    fn release(&mut self, holder: Option<u64>) -> Progress<bool> {
        let has_left = self.lease()?.holders.release(holder);
        if has_left {
            let who =
                holder.map_or("a client that names no holder".into(), |it| format!("holder {it}"));
            self.info("released", format!("{who} released it"));
        }
        self.end_if_free();
        Ok(has_left)
    }

    /// Carries out a destroy that has waited for the last holder, and for its work to be fetched.
    pub(super) fn end_if_free(&mut self) {
        let is_free =
            |lease: &Record| lease.unfetched_by.is_none() && !lease.holders.has_other_than(None);
        if self.lease().is_ok_and(|lease| lease.destroy_when_free && is_free(lease)) {
            let cause = "an earlier run asked for that, and the last holder has left";
            self.end(EndReason::Destroyed, Some(cause.into()));
        }
    }

    /// Succeeds once the generation has no sandbox, or once it is known to be needed still.
    pub(super) fn destroy(
        &mut self,
        work: Work,
        target: &Target,
        if_idle_ms: Option<u64>,
    ) -> Progress<Option<Ended>> {
        let Some(generation) = target.generation.clone() else {
            return Ok(None);
        };
        let named = self.view(None).ok().filter(|lease| lease.generation == generation);
        let spending = named.map(|lease| lease.spending);
        let ended = Ended {
            id: self.id.clone(),
            generation: generation.clone(),
            deferred: false,
            spending,
            kept: self.ledger.kept_history(&generation),
        };
        if let Ok(lease) = self.open(target) {
            let is_shared = lease.reusable && lease.holders.has_other_than(target.holder);
            let must_wait = target.holder.is_some() && (is_shared || lease.unfetched_by.is_some());
            if let Some(idle_ms) = if_idle_ms {
                self.check_unused(work, target.holder, idle_ms)?;
            }
            if must_wait {
                self.defer_destroy(work, target)?;
                return Ok(Some(Ended { deferred: true, ..ended }));
            }
            if target.closing.is_some_and(|attempt| !self.undisturbed.contains(&attempt)) {
                return Err(self
                    .busy("a command was started while its work was being saved")
                    .into());
            }
            self.end(EndReason::Destroyed, None);
        }
        // A client that gave up on joining a lease knows it only by the generation that it proposed.
        if let Some(joiner) = self.lease().ok().and_then(|it| it.holders.made_by(&generation)) {
            self.release(Some(joiner))?;
        }
        if !self.ledger.ended.contains(&generation) {
            self.ledger.bury(&generation, self.now);
            self.changed = true;
        }
        let is_latest =
            self.ledger.lease.as_ref().is_some_and(|lease| lease.generation == generation);
        // Its slot is waited for once, so that the next acquire finds it free.
        let is_freeing = self.ledger.slot_to_free && !self.tasks.is_resting(Work::Ending);
        if is_latest && (self.state() == Some(State::Ending) || is_freeing) {
            return Err(Halt::Wait);
        }
        // So are the logs of its history, so that nothing is left that bills.
        if is_latest {
            _ = finished(self.pruned())?;
        }
        Ok(Some(ended))
    }

    /// Undoes an acquire whose client has given up. A lease that it made is destroyed, unless
    /// another run has taken that up since.
    pub(super) fn withdraw_acquire(&mut self, work: Work, target: &Target) -> Progress<()> {
        if self.open(target).is_ok_and(|lease| lease.holders.latest > 0) {
            return self.release(Some(0)).map(drop);
        }
        self.destroy(work, target, None).map(drop)
    }

    fn defer_destroy(&mut self, work: Work, target: &Target) -> Progress<()> {
        if !std::mem::replace(&mut self.running(target)?.destroy_when_free, true) {
            let message =
                "a run has destroyed it, which waits until no run holds it and its work is fetched";
            self.info("destroy_deferred", message.into());
        }
        let now = self.now;
        let has_left = self.release(target.holder)?;
        let lease = self.lease()?;
        if has_left && lease.sleep.files().is_none() && !lease.holders.has_other_than(None) {
            lease.sleep.due_at = Some(now);
        }
        self.stop_commands(work, Stop { holder: target.holder, spare_unowned: true })
    }

    /// Refuses a conditional destroy, unless nobody else has wanted the lease for `idle_ms`.
    fn check_unused(&mut self, work: Work, asker: Option<u64>, idle_ms: u64) -> Progress<()> {
        let now = self.now;
        let lease = self.lease()?;
        let mut others = lease.holders.present.iter().filter(|it| Some(it.id) != asker);
        let why = if lease.state == State::Starting {
            "it is starting"
        } else if others.any(|holder| holder.held_until.is_some()) {
            "a run holds it"
        } else if lease.reusable {
            "it is kept for reuse"
        } else if lease.sleeps_at_release() || !lease.sleep.is_awake() {
            "it keeps its files by sleeping"
        } else if self.status(work)?.commands.iter().any(|command| command.exit.is_none()) {
            "it is running a command"
        } else if now.saturating_sub(self.lease()?.last_active_at) < idle_ms {
            "it was active lately"
        } else {
            return Ok(());
        };
        Err(self.busy(why).into())
    }
}
