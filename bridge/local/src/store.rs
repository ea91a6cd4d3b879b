//! The state folder: its lock, and each lease id's record and vault.

use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{RwLock, RwLockReadGuard};
use std::time::{Duration, Instant, SystemTime};

use bridge_leases::{Ledger, Policy, Unreadable};
use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::ids::{Generation, LeaseId};
use serde::{Deserialize, Serialize};

use crate::disk::{self, Outlasts};
use crate::options::StartError;
use crate::vault::{Unopened, VaultFile, VaultKey};

/// Of the files beside a sandbox. A lease's record has its own.
const VERSION: u32 = 1;
pub const SET_ASIDE: &str = "set-aside";
const LEASES: &str = "leases";
const SANDBOXES: &str = "sandboxes";
/// The extensions of an id's files.
const RECORD: &str = "json";
const VAULT: &str = "vault";
/// The lock of a bridge that was killed in mid-spawn lasts until its child has loaded its program.
const LOCK_WAIT: Duration = Duration::from_secs(3);
const LOCK_PAUSE: Duration = Duration::from_millis(10);

/// How the JSON files beside a sandbox are laid out.
#[derive(Serialize, Deserialize)]
pub struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    pub content: T,
}

impl<T: Serialize> Versioned<T> {
    pub fn write(path: &Path, content: T) -> io::Result<()> {
        let bytes = serde_json::to_vec(&Self { version: VERSION, content })?;
        disk::replace(path, Some(&bytes), Outlasts::Kill)
    }
}

/// All that is stored for one id.
pub struct Stored {
    pub id: LeaseId,
    pub ledger: Ledger,
    pub vault: VaultFile,
}

pub struct Store {
    folder: PathBuf,
    lock: File,
    is_held: RwLock<bool>,
    vault_key: VaultKey,
}

impl Store {
    /// Takes the folder for this bridge alone.
    pub async fn open(folder: &Path) -> Result<Self, StartError> {
        let failed = |error| StartError::Folder(folder.into(), error);
        for part in [LEASES, SANDBOXES] {
            disk::make_folder(&folder.join(part)).map_err(failed)?;
        }
        let lock = File::create(folder.join("lock")).map_err(failed)?;
        let began = Instant::now();
        while let Err(error) = lock.try_lock() {
            match error {
                TryLockError::Error(error) => return Err(failed(error)),
                _ if began.elapsed() > LOCK_WAIT => {
                    return Err(StartError::FolderInUse(folder.into()));
                }
                TryLockError::WouldBlock => tokio::time::sleep(LOCK_PAUSE).await,
            }
        }
        let folder = folder.canonicalize().map_err(failed)?;
        let vault_key = VaultKey::read(&folder).map_err(failed)?;
        Ok(Self { folder, lock, is_held: RwLock::new(true), vault_key })
    }

    /// Every record, with its vault. A record that can't be read is set aside.
    pub fn read(&self, policy: &Policy) -> Result<Vec<Stored>, StartError> {
        let failed = |error| StartError::Folder(self.folder.clone(), error);
        let (mut ledgers, mut damaged, mut vaults) = (Vec::new(), Vec::new(), HashMap::new());
        for file in fs::read_dir(self.folder.join(LEASES)).map_err(failed)? {
            let path = file.map_err(failed)?.path();
            let name = path.file_name().and_then(|name| name.to_str()?.split_once('.'));
            match name.map(|(id, kind)| (id.parse(), kind)) {
                Some((Ok(id), RECORD)) => {
                    match Ledger::decode(&fs::read(&path).map_err(failed)?, policy) {
                        Ok(ledger) => ledgers.push((id, ledger)),
                        Err(Unreadable::Newer(format)) => {
                            return Err(StartError::NewerState(path, format));
                        }
                        Err(why) => damaged.push((id, why)),
                    }
                }
                Some((Ok(id), VAULT)) => {
                    let opened = self.vault_key.open(&id, &fs::read(&path).map_err(failed)?);
                    if let Err(Unopened::Newer(format)) = opened {
                        return Err(StartError::NewerState(path, format.into()));
                    }
                    let opened = opened.map(|text| VaultFile::Has(text, Outlasts::Kill));
                    vaults.insert(id, opened.unwrap_or(VaultFile::Unknown));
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
        let with_vault = |(id, ledger)| {
            let vault = vaults.remove(&id).unwrap_or(VaultFile::None);
            if vault == VaultFile::Unknown {
                tracing::warn!(lease = %id, event = "vault_lost", "its secrets can't be read: their file or vault.key is damaged");
            }
            Stored { id, ledger, vault }
        };
        let stored = ledgers.into_iter().map(with_vault).collect();
        // Secrets do not outlast their record.
        vaults.keys().try_for_each(|id| fs::remove_file(self.path(id, VAULT))).map_err(failed)?;
        Ok(stored)
    }

    /// Moves an id's record and files to where no bridge deletes them, and says where that is.
    fn set_aside(&self, id: &LeaseId) -> io::Result<PathBuf> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
        let place = self.folder.join(SET_ASIDE).join(format!("{id}.{now}"));
        disk::make_folder(&place)?;
        let is_its = |folder: &PathBuf| folder.file_stem().is_some_and(|stem| stem == id.as_str());
        for folder in self.sandbox_folders().filter(is_its) {
            let moved = place.join(folder.file_name().unwrap_or_default());
            fs::rename(&folder, &moved)?;
            // A keeper that loses this file ends its processes and removes nothing.
            _ = fs::remove_file(moved.join("expiry"));
        }
        fs::rename(self.path(id, RECORD), place.join(format!("{id}.json")))?;
        Ok(place)
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    fn path(&self, id: &LeaseId, extension: &str) -> PathBuf {
        self.folder.join(LEASES).join(format!("{id}.{extension}"))
    }

    /// Writes a record, or removes the file of one that is forgotten.
    pub fn save(&self, id: &LeaseId, record: Option<&str>, outlasts: Outlasts) -> io::Result<()> {
        let _holding = self.hold()?;
        disk::replace(&self.path(id, RECORD), record.map(str::as_bytes), outlasts)
    }

    /// The same for a vault.
    pub fn save_vault(
        &self,
        id: &LeaseId,
        vault: Option<&str>,
        outlasts: Outlasts,
    ) -> io::Result<()> {
        let _holding = self.hold()?;
        let sealed = vault.map(|text| self.vault_key.seal(id, text, outlasts)).transpose()?;
        disk::replace(&self.path(id, VAULT), sealed.as_deref(), outlasts)
    }

    /// Keeps the folder this bridge's, since a write on another thread can't be stopped.
    fn hold(&self) -> io::Result<RwLockReadGuard<'_, bool>> {
        let held = self.is_held.read().ok().filter(|is_held| **is_held);
        held.ok_or_else(|| io::Error::other("this bridge has stopped"))
    }

    /// What to tell a client when the folder can't be written.
    pub fn failure(&self, error: &io::Error) -> ErrorBody {
        let message = format!("the state folder can't be written: {error}");
        let is_full =
            matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded);
        let hint =
            is_full.then(|| format!("free some space on the disk of {}", self.folder.display()));
        ErrorBody { hint, ..ErrorBody::new(ErrorCode::InternalError, message) }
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
        let _ = self.is_held.write().map(|mut is_held| *is_held = false);
        let _ = self.lock.unlock();
    }
}
