//! Copies what is kept about a file, apart from its content.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;

use rustix::fs::{Mode, Timespec, Timestamps, fchmod, futimens};
use rustix::process::{getegid, geteuid};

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
