//! Copies one file's content, and what is kept about it.

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek};
use std::os::unix::fs::MetadataExt;

use rustix::fs::{Mode, SeekFrom, Timespec, Timestamps, fchmod, futimens, seek};
use rustix::io::Errno;
use rustix::process::{getegid, geteuid};

/// How much is copied between two looks at whether the copy is still wanted.
const STEP_BYTES: u64 = 64 << 20;

/// Leaves holes as holes, and returns how many bytes were not. `go_on` fails to stop it.
pub fn copy_content(
    mut from: &File,
    mut to: &File,
    found: &Metadata,
    go_on: impl Fn() -> io::Result<()>,
) -> io::Result<u64> {
    let copy = |from: &File, mut to: &File, length: u64| {
        (0..length).step_by(STEP_BYTES as usize).try_fold(0, |sum, done| {
            go_on()?;
            // This is `copy_file_range`, which makes a reflink where the file system has them.
            io::Result::Ok(sum + io::copy(&mut from.take(STEP_BYTES.min(length - done)), &mut to)?)
        })
    };
    if found.blocks() * 512 >= found.len() {
        return copy(from, to, found.len());
    }
    let mut end = 0;
    let mut copied = 0;
    while end < found.len() {
        let data = seek(from, SeekFrom::Data(end));
        let start;
        (start, end) = match data.and_then(|at| Ok((at, seek(from, SeekFrom::Hole(at))?))) {
            Err(Errno::NXIO) => break,
            range => range?,
        };
        from.seek(io::SeekFrom::Start(start))?;
        to.seek(io::SeekFrom::Start(start))?;
        copied += copy(from, to, end.saturating_sub(start))?;
    }
    to.set_len(found.len())?;
    Ok(copied)
}

pub fn times(found: &Metadata) -> Timestamps {
    Timestamps {
        last_access: Timespec { tv_sec: found.atime(), tv_nsec: found.atime_nsec() },
        last_modification: Timespec { tv_sec: found.mtime(), tv_nsec: found.mtime_nsec() },
    }
}

/// Gives a finished file or folder its owner, attributes, mode and times. The owner comes first,
/// since a change of it clears capabilities and the set-user-ID bit.
pub fn finish(from: &File, copy: &File, found: &Metadata) -> io::Result<()> {
    static OURS: std::sync::LazyLock<(u32, u32)> =
        std::sync::LazyLock::new(|| (geteuid().as_raw(), getegid().as_raw()));
    if (found.uid(), found.gid()) != *OURS {
        // Only root may give a file away, and only root's sandboxes have other users' files.
        let _ = std::os::unix::fs::fchown(copy, Some(found.uid()), Some(found.gid()));
    }
    super::attributes::copy(from, copy)?;
    fchmod(copy, Mode::from_raw_mode(found.mode()))?;
    Ok(futimens(copy, &times(found))?)
}
