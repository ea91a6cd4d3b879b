//! The lock files that keep the background bridge free of races. They are empty, so they work on a
//! full disk.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, Result};

/// The bridge holds it for as long as it lives.
pub const SERVING: &str = "serving.lock";
/// Clients share it, and the bridge must get it to itself before it exits as unused.
pub const CLIENTS: &str = "clients.lock";
/// Whoever may start a bridge, or reads its address, holds it.
pub const STARTING: &str = "starting.lock";
/// A client holds it to make the bridge exit, so that one with other settings can take over.
pub const STOPPING: &str = "stopping.lock";

pub fn open(folder: &Path, name: &str) -> Result<File> {
    let path = folder.join(name);
    File::options()
        .create(true)
        .append(true)
        .mode(0o600)
        .open(&path)
        .with_context(|| format!("{} can't be opened", path.display()))
}

pub fn is_held(lock: &File) -> bool {
    lock.try_lock().and_then(|()| lock.unlock().map_err(std::fs::TryLockError::Error)).is_err()
}
