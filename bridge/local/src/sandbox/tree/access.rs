//! Opens what is in a sandbox's tree, following no link and whatever the modes.
//!
//! An ordinary user must give themselves a right that a mode withholds. It is taken back after one
//! system call, and no mode is read in between.

use std::fs::{File, Metadata};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::sync::{PoisonError, RwLock};

use rustix::fs::{Mode, OFlags, chmod, openat};
use rustix::io::Errno;
use rustix::path::Arg;

use crate::disk::if_found;

/// It must not wait for a FIFO that has just taken a file's place.
const READ: OFlags = OFlags::NONBLOCK.union(OFlags::NOCTTY).union(OFlags::CLOEXEC);

/// Written while a mode is not the sandbox's own.
static MODES: RwLock<()> = RwLock::new(());

pub fn metadata(file: &File) -> io::Result<Metadata> {
    let _modes = MODES.read().unwrap_or_else(PoisonError::into_inner);
    file.metadata()
}

fn own_path(file: &File) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

/// Makes a call that the mode of this file or folder may forbid.
pub fn despite_mode<T>(file: &File, call: impl Fn() -> Result<T, Errno>) -> io::Result<T> {
    match call() {
        Err(Errno::ACCESS) => {}
        result => return Ok(result?),
    }
    let _modes = MODES.write().unwrap_or_else(PoisonError::into_inner);
    let mode = Mode::from_raw_mode(file.metadata()?.mode());
    chmod(own_path(file), mode | Mode::RWXU)?;
    let result = call();
    chmod(own_path(file), mode)?;
    Ok(result?)
}

/// Whatever has that name, as a descriptor that can't be read.
pub fn find(folder: &File, name: impl Arg + Copy) -> io::Result<Option<File>> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    if_found(despite_mode(folder, || openat(folder, name, flags, Mode::empty()).map(File::from)))
}

/// The same, but a file or a folder can be read. `is_plain` says that it was just listed as one.
pub fn open(folder: &File, name: impl Arg + Copy, is_plain: bool) -> io::Result<Option<File>> {
    if is_plain && let Ok(opened) = openat(folder, name, READ | OFlags::NOFOLLOW, Mode::empty()) {
        return Ok(Some(opened.into()));
    }
    let Some(found) = find(folder, name)? else { return Ok(None) };
    let kind = found.metadata()?.file_type();
    if !kind.is_file() && !kind.is_dir() {
        return Ok(Some(found));
    }
    let opened = despite_mode(&found, || rustix::fs::open(own_path(&found), READ, Mode::empty()))?;
    Ok(Some(opened.into()))
}
