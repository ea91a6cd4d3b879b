//! The machine of one snapshot: it has a lease's files copied, lends them, and removes them.

use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::ids::{Generation, LeaseRef, SnapshotName};
use bridge_wire::snapshot::{self as wire, Capture, Deleted};

use super::{Halt, Machine, Progress};
use crate::effects::{Outcome, Task};
use crate::policy::REMEMBER_MS;
use crate::slots::{MOST_SNAPSHOTS, Slot};
use crate::snapshot::{Base, Snapshot, Stage};
use crate::tasks::Work;

/// Long enough for the longest set-up script, and the start and the copy round it.
pub(super) const MAKING_LIMIT_MS: u64 = 90 * 60_000;

impl Machine {
    pub(super) fn capture(
        &mut self,
        name: &SnapshotName,
        capture: &Capture,
    ) -> Progress<wire::Snapshot> {
        let is_repeat = self.ledger.snapshot.as_ref().is_some_and(|it| it.key == capture.key);
        match self.ledger.snapshot.as_ref().map(|snapshot| &snapshot.stage) {
            Some(Stage::Gone { error: Some(error), .. }) if is_repeat => Err(error.clone().into()),
            Some(Stage::Gone { .. }) if is_repeat => Err(unknown(name).into()),
            None | Some(Stage::Gone { .. }) => {
                self.begin_snapshot(name, capture.key.clone(), capture.lease.clone(), false);
                Err(Halt::Wait)
            }
            Some(Stage::Making | Stage::Ready { .. }) if !is_repeat => {
                let hint =
                    "a snapshot never changes: choose another name, or delete that one first";
                let message = format!("there is a snapshot named {name} already");
                Err(ErrorBody::new(ErrorCode::NameTaken, message).with_hint(hint).into())
            }
            Some(Stage::Making | Stage::Removing { .. }) => Err(Halt::Wait),
            Some(Stage::Ready { .. }) => {
                self.recorded()?;
                let snapshot = self.ledger.snapshot.as_ref();
                snapshot.and_then(|it| it.view(&self.policy, self.now)).ok_or(Halt::Wait)
            }
        }
    }

    pub(super) fn begin_snapshot(
        &mut self,
        name: &SnapshotName,
        key: Generation,
        source: LeaseRef,
        is_setup: bool,
    ) {
        let message = format!("snapshot {name} is being made of lease {}", source.id);
        self.info("snapshot_begun", message);
        self.ledger.snapshot = Some(Snapshot {
            name: name.clone(),
            key,
            source,
            is_setup,
            source_to_destroy: is_setup,
            created_at: self.now,
            used_at: self.now,
            askers: Vec::new(),
            stage: Stage::Making,
        });
        self.enter_stage(Stage::Making);
    }

    /// `existed` is what an earlier step of the same request found.
    pub(super) fn delete_snapshot(&mut self, existed: &mut bool) -> Progress<Deleted> {
        match self.ledger.snapshot.as_ref().map(|snapshot| &snapshot.stage) {
            Some(Stage::Making | Stage::Ready { .. }) if !*existed => {
                self.info("snapshot_deleted", "it was deleted".into());
                self.enter_stage(Stage::Removing { error: None });
            }
            Some(Stage::Removing { .. }) => {}
            _ => return Ok(Deleted { existed: *existed }),
        }
        *existed = true;
        Err(Halt::Wait)
    }

    pub(super) fn use_snapshot(&mut self, name: &SnapshotName) -> Progress<Base> {
        let snapshot = self.ledger.snapshot.as_mut().ok_or_else(|| unknown(name))?;
        if snapshot.has_expired(&self.policy, self.now) {
            let message = format!(
                "snapshot {name} has expired, since no lease has started from it for too long"
            );
            let hint = "delete it, and make it again from a new lease";
            return Err(ErrorBody::new(ErrorCode::StaleSnapshot, message).with_hint(hint).into());
        }
        match snapshot.stage.clone() {
            Stage::Making => Err(Halt::Wait),
            Stage::Ready { base } => {
                snapshot.used_at = self.now;
                self.changed = true;
                Ok(base)
            }
            _ => Err(unknown(name).into()),
        }
    }

    fn enter_stage(&mut self, stage: Stage) {
        self.ledger.snapshot.iter_mut().for_each(|snapshot| snapshot.stage = stage.clone());
        self.tasks.forget(Work::Starting);
        self.tasks.forget(Work::Asking);
        self.tasks.forget(Work::Ending);
        self.changed = true;
    }

    pub(super) fn tend_snapshot(&mut self) {
        let is_resting = self.tasks.is_resting(Work::Ending);
        let Some(snapshot) = self.ledger.snapshot.clone().filter(|_| !is_resting) else { return };
        if snapshot.removed_at(&self.policy).is_some_and(|at| at <= self.now) {
            self.info("snapshot_deleted", "it had expired".into());
            return self.enter_stage(Stage::Removing { error: None });
        }
        if snapshot.stage != Stage::Making {
            if let Err(Halt::Refuse(_)) = self.clear_up(&snapshot) {
                self.tasks.rest(Work::Ending);
            }
            return;
        }
        match self.make_snapshot(&snapshot) {
            Err(Halt::Wait) => {}
            Err(Halt::Refuse(error)) => {
                // The rest may be a script's output, which is for the acquire alone.
                let cause = error.message.lines().next().unwrap_or_default();
                self.warn("snapshot_failed", format!("it could not be made: {cause}"));
                self.enter_stage(Stage::Removing { error: Some(error) });
            }
            Ok(base) => {
                // The copy of a sleeper may be no younger than its sleep.
                self.ledger.snapshot.iter_mut().for_each(|it| it.used_at = base.files.saved_at);
                self.vault = Default::default();
                self.info("snapshot_made", format!("snapshot {} is ready", snapshot.name));
                self.enter_stage(Stage::Ready { base });
            }
        }
    }

    fn make_snapshot(&mut self, snapshot: &Snapshot) -> Progress<Base> {
        if self.now >= snapshot.created_at + MAKING_LIMIT_MS {
            let message = format!("snapshot {} took too long to make", snapshot.name);
            return Err(ErrorBody::new(ErrorCode::InternalError, message).into());
        }
        self.record_before(Work::Starting)?;
        let slot = Task::TakeSlot { slot: Slot::Snapshot, most: MOST_SNAPSHOTS };
        if self.persist(Work::Starting, |this| this.run(Work::Starting, slot.clone()))?
            == Outcome::Full
        {
            let message = format!("the bridge already has {MOST_SNAPSHOTS} snapshots, its limit");
            let hint = "see them with `host-harness snapshot list`, and delete some";
            return Err(ErrorBody::new(ErrorCode::LeaseLimit, message).with_hint(hint).into());
        }
        self.persist(Work::Asking, |this| {
            if snapshot.is_setup {
                this.have_script_run(snapshot)?;
            }
            Ok(this.ask_for_copy(Work::Asking, &snapshot.source, snapshot.files_key())?.base)
        })
    }

    /// Destroys the lease that a set-up script ran in, and the files of a snapshot that is going.
    fn clear_up(&mut self, snapshot: &Snapshot) -> Progress<()> {
        if snapshot.source_to_destroy {
            self.record_before(Work::Ending)?;
            self.destroy_setup_lease(&snapshot.source)?;
            self.ledger.snapshot.iter_mut().for_each(|it| it.source_to_destroy = false);
            self.changed = true;
        }
        if let Stage::Removing { error } = &snapshot.stage {
            // This waits for no record, since deleting is how a full disk is cleared.
            self.run(Work::Ending, Task::Destroy { generation: snapshot.files_key() })?;
            self.run(Work::Ending, Task::FreeSlot)?;
            self.ledger.forget_at = self.now + REMEMBER_MS;
            self.enter_stage(Stage::Gone { error: error.clone(), heard: false });
        }
        Ok(())
    }
}

fn unknown(name: &SnapshotName) -> ErrorBody {
    ErrorBody::new(ErrorCode::UnknownSnapshot, format!("this company has no snapshot named {name}"))
        .with_hint("see the ones that it has with `host-harness snapshot list`")
}
