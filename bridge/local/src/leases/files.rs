//! The tasks that save and copy a sandbox's files, and the sweep of those that no record names.

use std::collections::HashSet;
use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bridge_leases::Outcome;
use bridge_runner::lock;
use bridge_wire::ids::{Generation, LeaseId};

use super::table::{Ending, Entry, Leases};
use crate::sandbox;
use crate::store::SET_ASIDE;

impl Leases {
    pub(super) async fn save_files(&self, id: &LeaseId, generation: &Generation) -> Ending {
        let folder = self.store.sandbox_folder(id, generation);
        sandbox::save(&folder).await?;
        Ok(saved(&folder, None))
    }

    /// The files are in the same folder whether or not their sandbox runs.
    pub(super) async fn copy_files(
        &self,
        id: &LeaseId,
        generation: &Generation,
        key: &Generation,
    ) -> Ending {
        // A fork's copy is about to be a running sandbox's files, which nothing syncs.
        let has_key = |entry: &Entry| entry.machine.ledger().live_generation() == Some(key);
        let is_fork = lock(&self.table).running().any(has_key);
        let source = self.store.sandbox_folder(id, generation);
        let bytes = self.launcher.copies.make(&source, key, !is_fork).await?;
        Ok(saved(&self.launcher.copies.folder(key), bytes))
    }

    /// Removes every folder, copy, container and image but those of `kept`. It lists the folders and
    /// copies at once, so that none is taken that is made later.
    pub(super) fn sweep(
        self: &Arc<Self>,
        kept: &HashSet<Generation>,
    ) -> impl Future<Output = ()> + Send + use<> {
        let is_kept = |folder: &Path| {
            let tag = folder.extension().and_then(|it| it.to_str()).unwrap_or_default();
            kept.iter().any(|generation| generation.as_str().starts_with(tag))
        };
        let folders: Vec<_> = self.store.sandbox_folders().filter(|it| !is_kept(it)).collect();
        // Nothing else says which copy a snapshot's damaged record had named.
        let mut aside = fs::read_dir(self.store.folder.join(SET_ASIDE)).into_iter().flatten();
        let spares_all = aside.any(|it| {
            it.is_ok_and(|it| it.file_name().to_string_lossy().starts_with("snapshot--"))
        });
        let copies = self.launcher.copies.keys().into_iter();
        let copies: Vec<_> = copies.map(|key| (spares_all || kept.contains(&key), key)).collect();
        let leases = self.clone();
        async move {
            let state_dir = &leases.store.folder;
            let all = &leases.launcher.copies;
            let clear = |it: PathBuf| async move { report(&it, sandbox::clear(&it).await) };
            futures_util::future::join_all(folders.into_iter().map(clear)).await;
            for (is_kept, key) in copies {
                let removed =
                    if is_kept { all.remove_draft(&key).await } else { all.remove(&key).await };
                report(&all.folder(&key), removed);
            }
            report(state_dir, sandbox::remove_engine_strays(state_dir).await);
        }
    }
}

fn saved(folder: &Path, bytes: Option<u64>) -> Outcome {
    Outcome::Saved { handle: sandbox::handle(folder).unwrap_or_default(), bytes }
}

fn report(folder: &Path, removed: Result<(), impl Display>) {
    if let Err(error) = removed {
        let folder = folder.display();
        tracing::warn!(event = "stray_left", "what is left of {folder} can't be removed: {error}");
    }
}
