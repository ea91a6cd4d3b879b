//! Removes what a sandbox left: at any depth, whatever its modes, and following no link.

use std::ffi::{CStr, CString};
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{AtFlags, Dir, Mode, OFlags, chmodat, fchmod, fstat, openat, unlinkat};
use rustix::io::Errno;

use crate::disk::if_found;

const FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

/// Removes `path` and all under it; one that isn't there is no error. It stops at a mount point.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    let Some(mut folder) = if_found(File::open(parent))?.map(OwnedFd::from) else { return Ok(()) };
    // One folder is open at a time. For each above it: its identity, and the names still to go.
    let mut above = Vec::new();
    let mut names = vec![CString::new(name.as_encoded_bytes())?];
    loop {
        if let Some(name) = names.last() {
            if remove_leaf(&folder, name)? {
                names.pop();
                continue;
            }
            let inner = enter(&folder, name)?;
            above.push((identity(&folder)?, std::mem::replace(&mut names, list(&inner)?)));
            folder = inner;
        } else if let Some((expected, rest)) = above.pop() {
            folder = openat(&folder, c"..", FOLDER, Mode::empty())?;
            names = rest;
            if identity(&folder)? != expected {
                return Err(io::Error::other("a folder was moved while it was being removed"));
            }
            if let Some(emptied) = names.pop()
                && !remove_leaf(&folder, &emptied)?
            {
                return Err(io::Error::other("a folder was filled while it was being removed"));
            }
        } else {
            return Ok(());
        }
    }
}

/// False for a folder that must be emptied first.
fn remove_leaf(folder: &OwnedFd, name: &CStr) -> io::Result<bool> {
    let removed = match unlinkat(folder, name, AtFlags::empty()) {
        Err(Errno::ISDIR) => unlinkat(folder, name, AtFlags::REMOVEDIR),
        other => other,
    };
    match removed {
        Ok(()) | Err(Errno::NOENT) => Ok(true),
        Err(Errno::NOTEMPTY | Errno::EXIST) => Ok(false),
        Err(error) => Err(error.into()),
    }
}

fn enter(folder: &OwnedFd, name: &CStr) -> io::Result<OwnedFd> {
    let open = || openat(folder, name, FOLDER, Mode::empty());
    let inner = match open() {
        // A link would have given another error, so this changes no mode outside the tree.
        Err(Errno::ACCESS) => {
            chmodat(folder, name, Mode::RWXU, AtFlags::empty()).and_then(|()| open())
        }
        opened => opened,
    }?;
    let _ = fchmod(&inner, Mode::RWXU);
    Ok(inner)
}

fn list(folder: &OwnedFd) -> io::Result<Vec<CString>> {
    let names = Dir::read_from(folder)?.map(|entry| Ok(entry?.file_name().to_owned()));
    names
        .filter(|name| !name.as_ref().is_ok_and(|name| matches!(name.to_bytes(), b"." | b"..")))
        .collect()
}

fn identity(folder: &OwnedFd) -> io::Result<(u64, u64)> {
    Ok(fstat(folder).map(|stat| (stat.st_dev, stat.st_ino))?)
}
