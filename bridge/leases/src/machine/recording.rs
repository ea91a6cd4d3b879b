//! Saving the ledger, waiting for that, and noting what happens.

use bridge_wire::error::ErrorBody;
use bridge_wire::lease as wire;

use super::{Halt, Machine, Progress};
use crate::effects::{Effect, Level, Outcome, Task};
use crate::ledger::Ledger;
use crate::record::Record;
use crate::tasks::Work;

const KEPT_EVENTS: usize = 32;

impl Machine {
    pub(super) fn save(&mut self) {
        if !std::mem::take(&mut self.changed) {
            return;
        }
        let record = (self.ledger != Ledger::default()).then(|| {
            // By the clock, so that it also grows across being forgotten.
            self.ledger.revision = self.now.max(self.ledger.revision + 1);
            self.ledger.encode()
        });
        if !self.ledger.is_live() {
            self.vault = Default::default();
        }
        self.tasks.forget(Work::Saving);
        self.tasks.run(Work::Saving, Task::Save { record, vault: self.vault.encode() });
    }

    /// A lease that runs goes on running when its record can't be saved, and the alarm tries again.
    pub(super) fn note_save(&mut self) {
        match self.tasks.take(Work::Saving) {
            Some(Outcome::Failed { error }) => {
                if self.save_error.is_none() {
                    self.warn("save_failed", format!("its record can't be saved: {error}"));
                }
                self.save_error = Some(error);
            }
            Some(_) => {
                self.save_error = None;
                self.wake_is_unrecorded = false;
            }
            None => {}
        }
    }

    /// Waits until a new machine would know all that this one has decided.
    pub(super) fn recorded(&self) -> Progress<()> {
        if self.changed || self.tasks.is_under_way(Work::Saving) {
            return Err(Halt::Wait);
        }
        let Some(error) = &self.save_error else { return Ok(()) };
        let message = format!("the lease could not be recorded: {error}");
        Err(ErrorBody { message, ..error.clone() }.into())
    }

    /// The same, but only before a piece of work has begun.
    pub(super) fn record_before(&self, work: Work) -> Progress<()> {
        if self.tasks.is_under_way(work) { Ok(()) } else { self.recorded() }
    }

    /// For trouble that comes again with each try, and so is no event of the lease's.
    pub(super) fn log_warning(&mut self, event: &'static str, message: String) {
        self.tasks.effects.push(Effect::Log { level: Level::Warn, event, message });
    }

    pub(super) fn info(&mut self, event: &'static str, message: String) {
        self.note(Level::Info, event, message);
    }

    pub(super) fn warn(&mut self, event: &'static str, message: String) {
        self.note(Level::Warn, event, message);
    }

    /// Logs what has happened, keeps it for `lease show`, and has the ledger saved.
    pub(super) fn note(&mut self, level: Level, event: &'static str, message: String) {
        let message = format!("{message:.400}");
        if let Some(Record { events, .. }) = &mut self.ledger.lease {
            events.push(wire::Event { at: self.now, kind: event.into(), message: message.clone() });
            events.drain(..events.len().saturating_sub(KEPT_EVENTS));
        }
        self.tasks.effects.push(Effect::Log { level, event, message });
        self.changed = true;
    }
}
