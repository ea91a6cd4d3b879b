//! The record of syncs that a snapshot carries, so that a lease made from it can diff and pull.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use bridge_transfer::HeldRecord;
use host_runtime::{Environment, Error, Lease, LeaseView, Result, Snapshot};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::workspace::{Workspace, overlaps, private_folder, state_folder};

/// The part of the state folder with a file for each such snapshot, which has its workspace's path.
const FOLDER: &str = "sync/snapshots";

pub struct SnapshotRecord<'a> {
    environment: &'a Environment,
    /// A name may be used again, for other files. This stands for one snapshot only.
    key: String,
}

impl<'a> SnapshotRecord<'a> {
    pub fn of(environment: &'a Environment, snapshot: &Snapshot) -> Self {
        let Snapshot { name, lease, created_at, .. } = snapshot;
        Self { environment, key: format!("snapshot {name} {lease} {created_at}") }
    }

    /// Those that the bridge's snapshots have in this state folder, with the snapshots' names.
    pub async fn all(environment: &'a Environment) -> Result<Vec<(String, Self)>> {
        let files = environment.state_folder().and_then(|it| it.join(FOLDER).read_dir().ok());
        if files.is_none_or(|mut files| files.next().is_none()) {
            return Ok(Vec::new());
        }
        let snapshots = environment.list_snapshots().await?;
        let all = snapshots.iter().map(|it| (it.name.clone(), Self::of(environment, it)));
        Ok(all.filter(|(_, record)| record.workspace_path().is_some()).collect())
    }

    /// The one that the snapshot of this name has now.
    pub async fn named(environment: &'a Environment, name: &str) -> Result<Option<Self>> {
        let mut all = Self::all(environment).await?.into_iter();
        Ok(all.find(|(its_name, _)| its_name == name).map(|(_, record)| record))
    }

    /// `record` is that of `source`, and was held while the snapshot was made.
    pub fn keep(&self, source: &Lease, record: &HeldRecord) -> Result<()> {
        let path = source.remote_cwd().unwrap_or_default();
        let file = self.file()?;
        private_folder(&state_folder(self.environment)?.join(FOLDER))
            .and_then(|()| fs::write(&file, &path))
            .map_err(|cause| not_written(&file, cause))?;
        self.workspace(&path)?.inherit(record)
    }

    /// Gives a new lease the record of the snapshot that it started from. `earlier` is from before
    /// it was acquired: if the name has changed hands since, there is no telling which it got.
    pub async fn pass_on(
        environment: &'a Environment,
        earlier: &[(String, Self)],
        view: &LeaseView,
    ) -> Result<()> {
        let Some(name) = &view.spec.snapshot else { return Ok(()) };
        let Some(this) = Self::named(environment, name).await? else { return Ok(()) };
        let path = view.lease.remote_cwd().unwrap_or_default();
        // In another workspace, or under a mount, a pull would take the files for deleted.
        if earlier.iter().all(|(_, it)| it.key != this.key)
            || this.workspace_path().as_ref() != Some(&path)
            || view.spec.mounts.iter().any(|mount| overlaps(mount, &path))
        {
            return Ok(());
        }
        match this.workspace(&path)?.hold_record().await? {
            Some(record) => Workspace::of(environment, &view.lease)?.inherit(&record),
            None => Ok(()),
        }
    }

    pub fn forget(&self) -> Result<()> {
        let Some(path) = self.workspace_path() else { return Ok(()) };
        self.workspace(&path)?.forget()?;
        let file = self.file()?;
        fs::remove_file(&file).map_err(|cause| not_written(&file, cause))
    }

    fn file(&self) -> Result<PathBuf> {
        let name = format!("{:x}.v1", Sha256::digest(&self.key));
        Ok(state_folder(self.environment)?.join(FOLDER).join(name))
    }

    fn workspace_path(&self) -> Option<String> {
        fs::read_to_string(self.file().ok()?).ok()
    }

    /// The record is kept as a lease's is, under an id that no lease can have.
    fn workspace(&self, path: &str) -> Result<Workspace> {
        let metadata = json!({ "remoteCwd": path }).to_string();
        Workspace::of(self.environment, &Lease { id: self.key.clone(), metadata })
    }
}

fn not_written(file: &Path, cause: io::Error) -> Error {
    Error::other("transfer_failed", format!("{} can't be written: {cause}", file.display()))
        .with_hint("make room in the state folder, or name another with --state-dir")
}

/// Deletes a snapshot, and the record that it carries. Says whether there was one.
pub async fn delete_snapshot(environment: &Environment, name: &str) -> Result<bool> {
    let record = SnapshotRecord::named(environment, name).await?;
    let existed = environment.delete_snapshot(name).await?;
    record.iter().try_for_each(SnapshotRecord::forget)?;
    Ok(existed)
}
