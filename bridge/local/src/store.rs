//! The state folder: its lock, and one file for each lease id.
//!
//! A file is replaced by a rename, so a bridge that is killed leaves the old one or the new.
//! Nothing is synced to disk: what loses unsynced data also ends every sandbox.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use bridge_leases::{Ledger, Policy, Unreadable};
use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::ids::{Generation, LeaseId};
use serde::{Deserialize, Serialize};

use crate::options::StartError;

/// Of the files beside a sandbox. A lease's record has its own.
const VERSION: u32 = 1;
const SET_ASIDE: &str = "set-aside";
const LEASES: &str = "leases";
const SANDBOXES: &str = "sandboxes";

/// How the JSON files beside a sandbox are laid out.
#[derive(Serialize, Deserialize)]
pub struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    pub content: T,
}

impl<T: Serialize> Versioned<T> {
    pub fn write(path: &Path, content: T) -> io::Result<()> {
        replace(path, &serde_json::to_vec(&Self { version: VERSION, content })?)
    }
}

fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let draft = path.with_extension("draft");
    fs::write(&draft, content)
        .and_then(|()| fs::rename(&draft, path))
        .inspect_err(|_| drop(fs::remove_file(&draft)))
}

pub struct Store {
    folder: PathBuf,
    lock: File,
}

impl Store {
    /// Takes the folder for this bridge alone.
    pub fn open(folder: &Path) -> Result<Self, StartError> {
        let failed = |error| StartError::Folder(folder.into(), error);
        for part in [LEASES, SANDBOXES] {
            DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(folder.join(part))
                .map_err(failed)?;
        }
        let lock = File::create(folder.join("lock")).map_err(failed)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => StartError::FolderInUse(folder.into()),
            TryLockError::Error(error) => failed(error),
        })?;
        Ok(Self { folder: folder.canonicalize().map_err(failed)?, lock })
    }

    /// Every record. One that can't be read is set aside.
    pub fn read(&self, policy: &Policy) -> Result<Vec<(LeaseId, Ledger)>, StartError> {
        let failed = |error| StartError::Folder(self.folder.clone(), error);
        let (mut ledgers, mut damaged) = (Vec::new(), Vec::new());
        for file in fs::read_dir(self.folder.join(LEASES)).map_err(failed)? {
            let path = file.map_err(failed)?.path();
            let name = path.file_name().and_then(|name| name.to_str()?.split_once('.'));
            match name.map(|(id, kind)| (id.parse(), kind)) {
                Some((Ok(id), "json")) => {
                    match Ledger::decode(&fs::read(&path).map_err(failed)?, policy) {
                        Ok(ledger) => ledgers.push((id, ledger)),
                        Err(Unreadable::Newer(format)) => {
                            return Err(StartError::NewerState(path, format));
                        }
                        Err(why) => damaged.push((id, why)),
                    }
                }
                // Never finished.
                Some((Ok(_), "draft")) => fs::remove_file(&path).map_err(failed)?,
                _ => {}
            }
        }
        for (id, why) in damaged {
            let place = self.set_aside(&id).map_err(failed)?;
            let place = place.display();
            tracing::warn!(lease = %id, event = "set_aside", "its record can't be read ({why}); it and the sandbox's files are now in {place}");
        }
        Ok(ledgers)
    }

    /// Moves an id's record and files to where no bridge deletes them, and says where that is.
    fn set_aside(&self, id: &LeaseId) -> io::Result<PathBuf> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
        let place = self.folder.join(SET_ASIDE).join(format!("{id}.{now}"));
        DirBuilder::new().recursive(true).mode(0o700).create(&place)?;
        let is_its = |folder: &PathBuf| folder.file_stem().is_some_and(|stem| stem == id.as_str());
        for folder in self.sandbox_folders().filter(is_its) {
            let moved = place.join(folder.file_name().unwrap_or_default());
            fs::rename(&folder, &moved)?;
            // A keeper that loses this file ends its processes and removes nothing.
            _ = fs::remove_file(moved.join("expiry"));
        }
        fs::rename(self.record_path(id), place.join(format!("{id}.json")))?;
        Ok(place)
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    fn record_path(&self, id: &LeaseId) -> PathBuf {
        self.folder.join(LEASES).join(format!("{id}.json"))
    }

    /// Writes a record, or removes the file of one that is forgotten.
    pub fn save(&self, id: &LeaseId, record: Option<&str>) -> io::Result<()> {
        let path = self.record_path(id);
        match record {
            Some(record) => replace(&path, record.as_bytes()),
            None if path.exists() => fs::remove_file(path),
            None => Ok(()),
        }
    }

    /// What to tell a client when the folder can't be written.
    pub fn failure(&self, error: &io::Error) -> ErrorBody {
        let message = format!("the state folder can't be written: {error}");
        let is_full =
            matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded);
        let hint =
            is_full.then(|| format!("free some space on the disk of {}", self.folder.display()));
        ErrorBody { error: ErrorCode::InternalError, message, hint }
    }

    pub fn sandbox_folder(&self, id: &LeaseId, generation: &Generation) -> PathBuf {
        self.folder
            .join(SANDBOXES)
            .join(format!("{id}.{generation:.8}", generation = generation.as_str()))
    }

    /// Every folder that [`sandbox_folder`](Self::sandbox_folder) may have named.
    pub fn sandbox_folders(&self) -> impl Iterator<Item = PathBuf> + use<> {
        let is_ours = |name: &str| {
            name.split_once('.').is_some_and(|(id, tag)| {
                id.parse::<LeaseId>().is_ok() && tag.repeat(4).parse::<Generation>().is_ok()
            })
        };
        let found = fs::read_dir(self.folder.join(SANDBOXES)).into_iter().flatten().flatten();
        found.filter(move |it| it.file_name().to_str().is_some_and(is_ours)).map(|it| it.path())
    }

    /// Lets another bridge have the folder, even while a child in mid-spawn shares the lock.
    pub fn release(&self) {
        let _ = self.lock.unlock();
    }
}
