//! The state folder: its lock, and each lease id's record and vault.

use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{RwLock, RwLockReadGuard};
use std::time::{Duration, Instant};

use bridge_leases::{Ledger, Policy, Unreadable};
use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::ids::{Generation, LeaseId, hex};

use crate::disk::{self, Outlasts};
use crate::logs::Logs;
use crate::options::StartError;
use crate::sandbox::{self, now_ms};
use crate::vault::{VaultFile, VaultKey, newer_format};

pub const SET_ASIDE: &str = "set-aside";
const LEASES: &str = "leases";
const SANDBOXES: &str = "sandboxes";
/// It has the folder of each private bridge, and beside those the folders of their sandboxes.
const PRIVATE: &str = "private";
const PRIVATE_PREFIX: &str = "bridge-";
const LOCK: &str = "lock";
/// The extensions of an id's files.
const RECORD: &str = "json";
const VAULT: &str = "vault";
/// The lock of a bridge that was killed in mid-spawn lasts until its child has loaded its program.
const LOCK_WAIT: Duration = Duration::from_secs(3);
const LOCK_PAUSE: Duration = Duration::from_millis(10);

/// All that is stored for one id.
pub struct Stored {
    pub id: LeaseId,
    pub ledger: Ledger,
    pub vault: VaultFile,
}

pub struct Store {
    pub state_folder: PathBuf,
    /// The same, except for a private bridge.
    pub folder: PathBuf,
    lock: File,
    is_held: RwLock<bool>,
    vault_key: VaultKey,
}

impl Store {
    /// Takes the state folder for this bridge alone. A private bridge makes a folder of its own
    /// within it, since others may be using it.
    pub async fn open(state_folder: &Path, is_private: bool) -> Result<Self, StartError> {
        let folder = if is_private { &private_folder(state_folder) } else { state_folder };
        let failed = |error| StartError::Folder(folder.into(), error);
        disk::make_folder(folder).map_err(failed)?;
        let lock = File::create(folder.join(LOCK)).map_err(failed)?;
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
        for part in [LEASES, SANDBOXES] {
            disk::make_folder(&folder.join(part)).map_err(failed)?;
        }
        Self::locked(state_folder, folder, lock).map_err(failed)
    }

    fn locked(state_folder: &Path, folder: &Path, lock: File) -> io::Result<Self> {
        let state_folder = state_folder.canonicalize()?;
        let folder = folder.canonicalize()?;
        let vault_key = VaultKey::read(&folder)?;
        let is_held = RwLock::new(true);
        Ok(Self { state_folder, folder, lock, is_held, vault_key })
    }

    /// Takes the folders of the private bridges that have ended.
    pub fn left_by_private_bridges(&self) -> Vec<Self> {
        let take = |folder: PathBuf| {
            folder.file_name()?.to_str()?.strip_prefix(PRIVATE_PREFIX)?;
            // A bridge that is starting makes this only once it has the lock.
            folder.join(LEASES).metadata().ok()?;
            let lock = File::options().write(true).open(folder.join(LOCK)).ok()?;
            lock.try_lock().ok()?;
            Self::locked(&self.state_folder, &folder, lock).ok()
        };
        let found = fs::read_dir(self.state_folder.join(PRIVATE)).into_iter().flatten().flatten();
        found.filter_map(|entry| take(entry.path())).collect()
    }

    /// Moves an id here from a private bridge's store. The rename decides whose it is.
    pub fn take(&self, from: &Self, Stored { id, vault, .. }: &Stored) -> io::Result<()> {
        self.save_vault(id, vault.text(), Outlasts::PowerCut)?;
        Logs::of(&from.folder, id).move_to(&Logs::of(&self.folder, id))?;
        fs::rename(from.path(id, RECORD), self.path(id, RECORD))
    }

    /// Every record, with its vault. A record that can't be read is set aside.
    pub fn read(&self, policy: &Policy) -> Result<Vec<Stored>, StartError> {
        let failed = |error| StartError::Folder(self.folder.clone(), error);
        let mut ledgers = HashMap::new();
        let mut damaged = HashMap::new();
        let mut vaults = HashMap::new();
        for file in fs::read_dir(self.folder.join(LEASES)).map_err(failed)? {
            let path = file.map_err(failed)?.path();
            let name = path.file_name().and_then(|name| name.to_str()?.split_once('.'));
            match name.map(|(id, kind)| (id.parse(), kind)) {
                Some((Ok(id), RECORD)) => {
                    match Ledger::decode(&fs::read(&path).map_err(failed)?, policy) {
                        Ok(ledger) => _ = ledgers.insert(id, ledger),
                        Err(Unreadable::Newer(format)) => {
                            return Err(StartError::NewerState(path, format));
                        }
                        Err(why) => _ = damaged.insert(id, why.to_string()),
                    }
                }
                Some((Ok(id), VAULT)) => {
                    let file = fs::read(&path).map_err(failed)?;
                    if let Some(format) = newer_format(&file) {
                        return Err(StartError::NewerState(path, format.into()));
                    }
                    let opened = self.vault_key.open(&id, &file);
                    let opened = opened.map(|text| VaultFile::Has(text, Outlasts::Kill));
                    vaults.insert(id, opened.unwrap_or(VaultFile::Unknown));
                }
                // Never finished.
                Some((Ok(_), "draft")) => fs::remove_file(&path).map_err(failed)?,
                _ => {}
            }
        }
        // A power cut may take a record that had not reached the disk, and leave the files.
        let kept = self.sandbox_folders().filter(|folder| sandbox::handle(folder).is_some());
        for id in kept.filter_map(|folder| folder.file_stem()?.to_str()?.parse().ok()) {
            if !ledgers.contains_key(&id) {
                damaged.entry(id).or_insert("it is missing".into());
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
        let place = self.state_folder.join(SET_ASIDE).join(format!("{id}.{}", now_ms()));
        disk::make_folder(&place)?;
        let is_its = |folder: &PathBuf| folder.file_stem().is_some_and(|stem| stem == id.as_str());
        let private = sandbox_folders_in(&self.state_folder.join(PRIVATE));
        for folder in self.sandbox_folders().chain(private).filter(is_its) {
            let moved = place.join(folder.file_name().unwrap_or_default());
            fs::rename(&folder, &moved)?;
            // A keeper that loses this file ends its processes and removes nothing.
            _ = fs::remove_file(moved.join("expiry"));
        }
        Logs::of(&self.folder, id).move_to(&Logs::of(&place, id))?;
        disk::if_found(fs::rename(self.path(id, RECORD), place.join(format!("{id}.json"))))?;
        Ok(place)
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

    /// A sandbox that a private bridge made stays where it was made.
    pub fn sandbox_folder(&self, id: &LeaseId, generation: &Generation) -> PathBuf {
        let name = format!("{id}.{:.8}", generation.as_str());
        let private = self.state_folder.join(PRIVATE).join(&name);
        match self.folder != self.state_folder || private.exists() {
            true => private,
            false => self.folder.join(SANDBOXES).join(name),
        }
    }

    /// The folders of the sandboxes that no other bridge can have a record of.
    pub fn sandbox_folders(&self) -> impl Iterator<Item = PathBuf> + use<> {
        sandbox_folders_in(&self.folder.join(SANDBOXES))
    }

    /// Lets another bridge have the folder, even while a child in mid-spawn shares the lock.
    pub fn release(&self) {
        let _ = self.is_held.write().map(|mut is_held| *is_held = false);
        let _ = self.lock.unlock();
    }
}

fn private_folder(state_folder: &Path) -> PathBuf {
    let name = format!("{PRIVATE_PREFIX}{}", hex(&bridge_runner::random::<8>()));
    let folder = state_folder.join(PRIVATE).join(name);
    // A bridge that is ending may remove the folder above, between its making and this one's.
    _ = (0..3).any(|_| disk::make_folder(&folder).is_ok());
    folder
}

fn sandbox_folders_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let is_ours = |name: &str| {
        name.split_once('.').is_some_and(|(id, tag)| {
            id.parse::<LeaseId>().is_ok() && tag.repeat(4).parse::<Generation>().is_ok()
        })
    };
    let found = fs::read_dir(folder).into_iter().flatten().flatten();
    found.filter(move |it| it.file_name().to_str().is_some_and(is_ours)).map(|it| it.path())
}
