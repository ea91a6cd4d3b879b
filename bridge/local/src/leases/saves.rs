//! Saving an id's record and vault.

use std::io;
use std::sync::Arc;

use bridge_leases::{Event, Outcome};
use bridge_runner::lock;
use bridge_wire::ids::LeaseId;

use super::table::{Entry, Leases};
use crate::disk::{self, Outlasts};
use crate::vault::VaultFile;

impl Leases {
    /// A save that waits for the disk reports its own end, and holds up only this id's effects.
    pub(super) fn save(
        self: &Arc<Self>,
        id: &LeaseId,
        entry: &mut Entry,
        task: u64,
        record: Option<String>,
        vault: Option<String>,
    ) -> Option<Outcome> {
        let outlasts = entry.outlasts;
        let wanted = vault.map_or(VaultFile::None, |text| VaultFile::Has(text, outlasts));
        let vault_changes = std::mem::replace(&mut entry.vault, VaultFile::Unknown) != wanted;
        let leases = self.clone();
        let own = id.clone();
        let write = move || {
            if vault_changes {
                leases.store.save_vault(&own, wanted.text(), outlasts)?;
            }
            leases.store.save(&own, record.as_deref(), outlasts).map(|()| wanted)
        };
        if outlasts == Outlasts::Kill {
            return Some(self.written(write().map(|vault| entry.vault = vault)));
        }
        entry.is_saving = true;
        let leases = self.clone();
        let id = id.clone();
        self.tasks.spawn(async move {
            let saved = disk::aside(write).await;
            let table = &mut *lock(&leases.table);
            // An entry is never forgotten while it saves.
            let Some(entry) = table.entries.get_mut(&id) else { return };
            entry.is_saving = false;
            let outcome = leases.written(saved.map(|vault| entry.vault = vault));
            leases.step_in(table, &id, Event::Done { task, outcome });
        });
        None
    }

    pub(super) fn written(&self, result: io::Result<()>) -> Outcome {
        match result {
            Ok(()) => Outcome::Done,
            Err(error) => Outcome::Failed { error: self.store.failure(&error) },
        }
    }
}
