//! The state folder: its lock, and one file for each entry of the register.
//!
//! A file is replaced by a rename, so a bridge that is killed leaves the old one or the new.
//! Nothing is synced to disk: what loses unsynced data also ends every sandbox.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use bridge_wire::ids::{Generation, LeaseId};
use serde::{Deserialize, Serialize};

use crate::StartError;
use crate::register::Entry;

const VERSION: u32 = 1;
const LEASES: &str = "leases";
const SANDBOXES: &str = "sandboxes";

/// How the JSON files of a state folder are laid out.
#[derive(Serialize, Deserialize)]
pub struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    pub content: T,
}

impl<T: Serialize> Versioned<T> {
    pub fn write(path: &Path, content: T) -> io::Result<()> {
        let draft = path.with_extension("draft");
        fs::write(&draft, serde_json::to_vec(&Self { version: VERSION, content })?)
            .and_then(|()| fs::rename(&draft, path))
            .inspect_err(|_| drop(fs::remove_file(&draft)))
    }
}

pub struct Store {
    folder: PathBuf,
    lock: File,
}

impl Store {
    /// Takes the folder for this bridge alone, and reads its register.
    pub fn open(folder: &Path) -> Result<(Self, Vec<(LeaseId, Entry)>), StartError> {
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
        let store = Self { folder: folder.canonicalize().map_err(failed)?, lock };
        let mut entries = Vec::new();
        for file in fs::read_dir(store.folder.join(LEASES)).map_err(failed)? {
            let path = file.map_err(failed)?.path();
            let name = path.file_name().and_then(|name| name.to_str()?.split_once('.'));
            let Some((Ok(id), kind @ ("json" | "draft"))) =
                name.map(|(id, kind)| (id.parse(), kind))
            else {
                continue;
            };
            let bytes = fs::read(&path).map_err(failed)?;
            match serde_json::from_slice(&bytes) {
                Ok(Versioned { version, content: NoFields {} }) if version > VERSION => {
                    return Err(StartError::NewerState(path, version));
                }
                _ => {}
            }
            match serde_json::from_slice(&bytes) {
                Ok(Versioned { content, .. }) if kind == "json" => entries.push((id, content)),
                // Never finished, or torn by a power cut.
                _ => fs::remove_file(&path).map_err(failed)?,
            }
        }
        Ok((store, entries))
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Writes an entry, or removes the file of one that is forgotten.
    pub fn save(&self, id: &LeaseId, entry: Option<&Entry>) -> io::Result<()> {
        let path = self.folder.join(LEASES).join(format!("{id}.json"));
        match entry {
            Some(entry) => Versioned::write(&path, entry),
            None if path.exists() => fs::remove_file(path),
            None => Ok(()),
        }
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

#[derive(Deserialize)]
struct NoFields {}
