//! One copy back at a time for each folder. The host applies them in turn, but each is amended before
//! that, and would undo the one that was applied in between.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use tokio::sync::OwnedMutexGuard;

/// The folder is free again once this is dropped.
pub type Turn = OwnedMutexGuard<()>;

#[derive(Default)]
pub struct Turns(Mutex<HashMap<PathBuf, Weak<tokio::sync::Mutex<()>>>>);

impl Turns {
    pub async fn wait_for(&self, folder: &Path) -> Turn {
        let lock = {
            let mut folders = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            folders.retain(|_, lock| lock.strong_count() > 0);
            let known = folders.entry(folder.into()).or_default();
            let lock = known.upgrade().unwrap_or_default();
            *known = Arc::downgrade(&lock);
            lock
        };
        lock.lock_owned().await
    }
}
