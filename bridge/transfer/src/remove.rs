//! Deletes a tree: at any depth, whatever its modes, following no link and entering no mount point.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use rustix::fs::{AtFlags, CWD, fstat, statat, unlinkat};
use rustix::io::Errno;

use crate::entry::inode;
use crate::folder::{list, open, unlock};
use crate::trail::as_bytes;

/// Deletes `path` and all below it. One that isn't there is no error.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    path.file_name().ok_or(ErrorKind::InvalidInput)?;
    remove(CWD, as_bytes(path))
}

/// The same, for `name` in an open folder.
pub(crate) fn remove(parent: BorrowedFd, name: &[u8]) -> io::Result<()> {
    let Some(mut folder) = remove_or_enter(parent, name)? else { return Ok(()) };
    let mut names = list(folder.as_fd())?;
    // One folder is open at a time. For each above it: its inode, the name by which it was left,
    // and the names still to go.
    let mut above = Vec::new();
    loop {
        while let Some(child) = names.pop() {
            if let Some(inner) = remove_or_enter(folder.as_fd(), &child)? {
                above.push((inode(&fstat(&folder)?), child, names));
                names = list(inner.as_fd())?;
                folder = inner;
            }
        }
        let Some((expected, emptied, rest)) = above.pop() else {
            return remove_emptied(parent, name);
        };
        folder = open(folder.as_fd(), b"..", false)?;
        if inode(&fstat(&folder)?) != expected {
            return Err(io::Error::other("a folder was moved while it was being removed"));
        }
        remove_emptied(folder.as_fd(), &emptied)?;
        names = rest;
    }
}

/// Deletes `name`, or opens it if it is a folder that must be emptied first.
fn remove_or_enter(parent: BorrowedFd, name: &[u8]) -> io::Result<Option<OwnedFd>> {
    let removed = match unlinkat(parent, name, AtFlags::empty()) {
        // The first is what Linux says of a folder, and the second what macOS does.
        Err(Errno::ISDIR | Errno::PERM) => unlinkat(parent, name, AtFlags::REMOVEDIR),
        other => other,
    };
    match removed {
        Ok(()) | Err(Errno::NOENT) => Ok(None),
        Err(Errno::NOTEMPTY | Errno::EXIST) => {
            unlock(parent, name, &statat(parent, name, AtFlags::SYMLINK_NOFOLLOW)?).map(Some)
        }
        Err(cause) => Err(cause.into()),
    }
}

fn remove_emptied(parent: BorrowedFd, name: &[u8]) -> io::Result<()> {
    match unlinkat(parent, name, AtFlags::REMOVEDIR) {
        Err(Errno::NOENT) => Ok(()),
        other => Ok(other?),
    }
}
