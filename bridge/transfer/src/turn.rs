//! Makes transfers to overlapping targets take turns, across threads and processes.
//!
//! Each transfer under way has a locked file in one temporary folder, which lists its targets. The
//! lock goes with the process, so a transfer that is killed holds up nobody.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::draft::random_name;
use crate::error::{Error, Result};
use crate::folder;
use crate::trail::{as_bytes, as_path};

const PAUSE: Duration = Duration::from_millis(10);

/// The right to write below some paths, until it is dropped.
pub(crate) struct Turn(Option<(PathBuf, File)>);

impl Turn {
    /// Waits until no other transfer has a target at, above or below one of `targets`, which are
    /// absolute and free of links.
    pub fn take(targets: &[&Path], is_stopped: &dyn Fn() -> bool) -> Result<Self> {
        let user = rustix::process::geteuid().as_raw();
        let claims = std::env::temp_dir().join(format!(".evermore-turns-{user}"));
        // That the folder has just gone, as below, is no reason to wait.
        let has_gone = |cause: &io::Error| cause.kind() == ErrorKind::NotFound;
        let once = || claim(&claims, user, targets);
        let attempt = || once().or_else(|cause| if has_gone(&cause) { once() } else { Err(cause) });
        wait_for(is_stopped, || match attempt() {
            Ok(claimed) => Ok(claimed.map(|claim| Self(Some(claim)))),
            // The last transfer to leave has just removed the folder.
            Err(cause) if has_gone(&cause) && std::env::temp_dir().is_dir() => Ok(None),
            // Files must still move when the temporary folder is full or can't be used.
            Err(_) => Ok(Some(Self(None))),
        })
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        if let Some((path, _)) = &self.0 {
            let _ = fs::remove_file(path);
            let _ = path.parent().map(fs::remove_dir);
        }
    }
}

/// Repeats `attempt` until it gives something.
pub(crate) fn wait_for<T>(
    is_stopped: &dyn Fn() -> bool,
    mut attempt: impl FnMut() -> Result<Option<T>>,
) -> Result<T> {
    loop {
        match attempt()? {
            Some(value) => return Ok(value),
            None if is_stopped() => return Err(Error::stopped()),
            None => std::thread::sleep(PAUSE),
        }
    }
}

/// Whether the file's lock was free, and is now ours.
pub(crate) fn try_lock(file: &File) -> io::Result<bool> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(cause)) => Err(cause),
    }
}

/// Adds a claim, unless another overlaps it.
fn claim(claims: &Path, user: u32, targets: &[&Path]) -> io::Result<Option<(PathBuf, File)>> {
    match DirBuilder::new().mode(folder::OWNER_ALL).create(claims) {
        Err(cause) if cause.kind() == ErrorKind::AlreadyExists => {}
        made => made?,
    }
    let gate = File::from(folder::open(rustix::fs::CWD, as_bytes(claims), false)?);
    if gate.metadata()?.uid() != user {
        return Err(ErrorKind::PermissionDenied.into());
    }
    gate.lock()?;
    for name in folder::list(gate.as_fd())? {
        let path = claims.join(as_path(&name));
        let Ok(mut other) = File::open(&path) else { continue };
        if try_lock(&other)? {
            let _ = fs::remove_file(path);
            continue;
        }
        let mut theirs = Vec::new();
        other.read_to_end(&mut theirs)?;
        let mut theirs = theirs.split(|&byte| byte == 0).filter(|path| !path.is_empty());
        let overlap = |one: &Path, other: &Path| one.starts_with(other) || other.starts_with(one);
        if theirs.any(|theirs| targets.iter().any(|ours| overlap(ours, as_path(theirs)))) {
            return Ok(None);
        }
    }
    // Made through the locked folder, this fails if another has taken that folder's name.
    let name = random_name()?;
    let mut file = folder::create_file(gate.as_fd(), name.as_bytes())?;
    file.lock()?;
    file.write_all(&targets.iter().map(|path| as_bytes(path)).collect::<Vec<_>>().join(&0))?;
    Ok(Some((claims.join(name), file)))
}
