//! File system calls relative to an open folder. None follows a link unless told to, and none
//! waits for a FIFO or a device.

use std::fs::File;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use rustix::fs::{self, AtFlags, Dir, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;

use crate::error::{Error, Result};

pub(crate) const OWNER_ALL: u32 = 0o700;

pub(crate) fn mode(bits: u32) -> Mode {
    Mode::from_raw_mode(bits as _)
}

pub(crate) fn file_type(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

fn read_flags(follow: bool) -> OFlags {
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
    if follow { flags } else { flags | OFlags::NOFOLLOW }
}

/// What is at `name`, if anything.
pub(crate) fn look(parent: BorrowedFd, name: &[u8]) -> io::Result<Option<Stat>> {
    match fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW) {
        Err(Errno::NOENT) => Ok(None),
        other => Ok(Some(other?)),
    }
}

pub(crate) fn open(parent: BorrowedFd, name: &[u8], follow: bool) -> io::Result<OwnedFd> {
    Ok(fs::openat(parent, name, read_flags(follow) | OFlags::DIRECTORY, Mode::empty())?)
}

/// Opens a folder only to reach what is in it, which on Linux needs no right to list it.
pub(crate) fn pass_through(parent: BorrowedFd, name: &[u8]) -> io::Result<OwnedFd> {
    let flags = read_flags(false) | OFlags::DIRECTORY;
    #[cfg(target_os = "linux")]
    let flags = flags | OFlags::PATH;
    Ok(fs::openat(parent, name, flags, Mode::empty())?)
}

/// Opens the folder that `stat` describes so that it can be changed, even if it is read-only.
pub(crate) fn unlock(parent: BorrowedFd, name: &[u8], stat: &Stat) -> io::Result<OwnedFd> {
    let bits = crate::entry::Meta::of(stat).mode;
    let unlocked = mode(bits | OWNER_ALL);
    let folder = match open(parent, name, false) {
        Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {
            fs::chmodat(parent, name, unlocked, AtFlags::empty())?;
            return open(parent, name, false);
        }
        other => other?,
    };
    if bits & OWNER_ALL != OWNER_ALL {
        // Someone else's folder may be writable all the same; if not, the write will say so.
        let _ = fs::fchmod(&folder, unlocked);
    }
    Ok(folder)
}

/// Lets a folder's owner change it. If this fails, the change will say why.
pub(crate) fn make_writable(folder: BorrowedFd) {
    let bits = fs::fstat(folder).map_or(OWNER_ALL, |stat| crate::entry::Meta::of(&stat).mode);
    if bits & OWNER_ALL != OWNER_ALL {
        let _ = fs::chmodat(folder, c".", mode(bits | OWNER_ALL), AtFlags::empty());
    }
}

/// Makes whatever is missing of `path`, for its owner alone.
pub(crate) fn make_private(path: &Path) -> Result<()> {
    let made = std::fs::DirBuilder::new().recursive(true).mode(OWNER_ALL).create(path);
    made.map_err(|cause| Error::file("make the folder", path, cause))
}

pub(crate) fn open_file(parent: BorrowedFd, name: &[u8], follow: bool) -> io::Result<(File, Stat)> {
    let file = fs::openat(parent, name, read_flags(follow), Mode::empty())?;
    let stat = fs::fstat(&file)?;
    if file_type(&stat) != FileType::RegularFile {
        return Err(io::Error::other("it is not a regular file"));
    }
    Ok((file.into(), stat))
}

/// A new file that only its owner can read.
pub(crate) fn create_file(parent: BorrowedFd, name: &[u8]) -> io::Result<File> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    Ok(fs::openat(parent, name, flags, mode(0o600))?.into())
}

pub(crate) fn read_link(parent: BorrowedFd, name: &[u8]) -> io::Result<Vec<u8>> {
    Ok(fs::readlinkat(parent, name, Vec::new())?.into_bytes())
}

/// The names in a folder, in the order of their bytes.
pub(crate) fn list(folder: BorrowedFd) -> io::Result<Vec<Vec<u8>>> {
    Ok(list_typed(open(folder, b".", false)?)?.into_iter().map(|(name, _)| name).collect())
}

/// The same with the type of each, which some file systems leave unknown. `folder` must be unread.
pub fn list_typed(folder: OwnedFd) -> io::Result<Vec<(Vec<u8>, FileType)>> {
    let mut names = Vec::new();
    for entry in Dir::new(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_bytes();
        if !matches!(name, b"." | b"..") {
            names.push((name.to_vec(), entry.file_type()));
        }
    }
    names.sort_unstable_by(|one, other| one.0.cmp(&other.0));
    // A folder that is changing may give a name twice.
    names.dedup_by(|one, other| one.0 == other.0);
    Ok(names)
}
