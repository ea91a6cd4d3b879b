//! Whether a sandbox's files outlast it, as an empty file in its folder says by its name.
//!
//! A bridge keeps the files by renaming that file, and whoever removes them first removes it. So of
//! two that race only one succeeds, neither needs disk space, and a folder that has neither name is
//! not whole.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use rustix::fs::{AtFlags, statat};

use super::folder::ROOT;
use super::plan;
use crate::disk::if_found;

pub const KEEP: &str = "keep";
const DISPOSABLE: &str = "disposable";

/// Marks the files of a new sandbox, or of a finished copy.
pub fn begin(folder: &Path, is_kept: bool) -> io::Result<()> {
    File::create(folder.join(if is_kept { KEEP } else { DISPOSABLE })).map(drop)
}

/// Fails if the files are already being removed.
pub fn keep(folder: &Path) -> io::Result<()> {
    match fs::rename(folder.join(DISPOSABLE), folder.join(KEEP)) {
        Err(_) if is_kept(folder)? => Ok(()),
        Err(_) if is_from_first_release(folder) => begin(folder, true),
        renamed => renamed,
    }
}

/// Whether the earliest bridge made the folder. Its keeper knows neither name.
pub fn is_from_first_release(folder: &Path) -> bool {
    folder.join(ROOT).exists() && !folder.join(plan::NAME).exists()
}

/// Lets the files go with their sandbox again.
pub fn release(folder: &Path) -> io::Result<()> {
    fs::rename(folder.join(KEEP), folder.join(DISPOSABLE))
}

pub fn is_kept(folder: &Path) -> io::Result<bool> {
    fs::exists(folder.join(KEEP))
}

/// Whether no removal has begun.
pub fn is_whole(folder: &File) -> bool {
    // It may be renamed between two looks.
    [DISPOSABLE, KEEP, DISPOSABLE]
        .iter()
        .any(|name| statat(folder, *name, AtFlags::empty()).is_ok())
}

/// Whether a keeper may remove the files. If so, nobody can keep them any more.
pub fn dispose(folder: &Path) -> bool {
    fs::remove_file(folder.join(DISPOSABLE)).is_ok()
}

/// Comes before any removal of the files.
pub fn give_up(folder: &Path) -> io::Result<()> {
    dispose(folder);
    if_found(fs::remove_file(folder.join(KEEP))).map(drop)
}
