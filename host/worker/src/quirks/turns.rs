//! One copy back at a time for each folder. The host applies them in turn, but each is amended before
//! that, and would undo the one that was applied in between.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use bridge_runner::lock;
use tokio::sync::OwnedMutexGuard;

/// The folder is free again once this is dropped.
pub type Turn = OwnedMutexGuard<()>;

#[derive(Default)]
pub struct Turns(Mutex<HashMap<PathBuf, Weak<tokio::sync::Mutex<()>>>>);

impl Turns {
    pub async fn wait_for(&self, folder: &Path) -> Turn {
        let turn = {
            let mut folders = lock(&self.0);
            folders.retain(|_, turn| turn.strong_count() > 0);
            let known = folders.entry(folder.into()).or_default();
            let turn = known.upgrade().unwrap_or_default();
            *known = Arc::downgrade(&turn);
            turn
        };
        turn.lock_owned().await
    }
}
