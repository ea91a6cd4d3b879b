//! Hidden names under which files and folders are built, and which go when the work does.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use rustix::fs::{self, CWD, FlockOperation};

use crate::error::{Error, Result};
use crate::folder::{OWNER_ALL, list, mode, open};
use crate::remove::{remove, remove_tree};
use crate::trail::as_bytes;

/// Sixteen random hex digits.
pub(crate) fn random_name() -> io::Result<String> {
    let random = getrandom::u64().map_err(|cause| io::Error::other(cause.to_string()))?;
    Ok(format!("{random:016x}"))
}

pub(crate) fn draft_name() -> io::Result<String> {
    Ok(format!(".evermore-{}.part", random_name()?))
}

pub(crate) fn is_draft(name: &[u8]) -> bool {
    let digits = name.strip_prefix(b".evermore-").and_then(|rest| rest.strip_suffix(b".part"));
    digits.is_some_and(|digits| digits.len() == 16 && digits.iter().all(u8::is_ascii_hexdigit))
}

/// A private, hidden folder, which is deleted with all that is in it.
pub(crate) struct Scratch {
    pub path: PathBuf,
    pub folder: Rc<OwnedFd>,
}

impl Scratch {
    pub fn within(parent: &Path) -> Result<Self> {
        let make = || {
            let path = std::path::absolute(parent.join(draft_name()?))?;
            fs::mkdir(&path, mode(OWNER_ALL))?;
            let folder = open(CWD, as_bytes(&path), false)?;
            // The lock says that it is in use. Where locks fail, so does `remove_abandoned`.
            let _ = fs::flock(&folder, FlockOperation::LockExclusive);
            io::Result::Ok(Self { path, folder: Rc::new(folder) })
        };
        make().map_err(|cause| Error::file("make a folder in", parent, cause))
    }

    /// Deletes those in `parent` whose process was killed. It must be the caller's turn there.
    pub fn remove_abandoned(parent: &Path) {
        let Ok(parent) = open(CWD, as_bytes(parent), false) else { return };
        for name in list(parent.as_fd()).unwrap_or_default().iter().filter(|name| is_draft(name)) {
            if let Ok(folder) = open(parent.as_fd(), name, false)
                && fs::flock(&folder, FlockOperation::NonBlockingLockExclusive).is_ok()
            {
                let _ = remove(parent.as_fd(), name);
            }
        }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = remove_tree(&self.path);
    }
}

/// A hidden name under which something is built. Unless that is published, it is deleted.
pub(crate) struct Draft<'a> {
    parent: BorrowedFd<'a>,
    name: Option<String>,
}

impl<'a> Draft<'a> {
    pub fn new(parent: BorrowedFd<'a>) -> io::Result<Self> {
        Ok(Self::named(parent, draft_name()?))
    }

    /// Takes charge of what was built under a [`draft_name`].
    pub fn named(parent: BorrowedFd<'a>, name: String) -> Self {
        Self { parent, name: Some(name) }
    }

    pub fn name(&self) -> &[u8] {
        self.name.as_deref().unwrap_or_default().as_bytes()
    }

    /// Leaves it under its hidden name, since it holds something that can't be had again.
    pub fn keep(&mut self) {
        self.name = None;
    }

    pub fn publish(mut self, name: &[u8]) -> io::Result<()> {
        fs::renameat(self.parent, self.name(), self.parent, name)?;
        self.name = None;
        Ok(())
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        if self.name.is_some() {
            // The failure that led here is the one to report.
            let _ = remove(self.parent, self.name());
        }
    }
}
