//! What arrived of large files whose transfer was cut short. It is kept on a shelf, outside every
//! tree, and is only ever read as a basis, so nothing in it is taken on trust.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FileType, renameat};
use twox_hash::XxHash3_128;

use super::extents::copy_sparse;
use super::piece::is_large;
use crate::draft::random_name;
use crate::folder::{self, file_type};
use crate::remove::remove;
use crate::shelf::{PARTIALS, is_in_use};
use crate::trail::{as_bytes, join, key_of};
use crate::turn::try_lock;

/// Those of one target. A name is the hash of the target, that of the path, and a random part.
pub(crate) struct Partials {
    prefix: String,
    found: Vec<PathBuf>,
}

impl Partials {
    pub fn at(target: &Path) -> Self {
        let prefix = format!("{:032x}", XxHash3_128::oneshot(as_bytes(target)));
        let mut found = PARTIALS.sweep();
        found.retain(|file| is_named(file, &prefix));
        Self { prefix, found }
    }

    pub fn is_empty(&self) -> bool {
        self.found.is_empty()
    }

    pub(super) fn of(&self, key: u128) -> impl Iterator<Item = &PathBuf> {
        let stem = self.stem(key);
        self.found.iter().filter(move |file| is_named(file, &stem))
    }

    /// Moves a file that is about to be filled onto the shelf, if that is on the same disk, and
    /// gives its path there. It then outlasts even a process that is killed.
    pub(super) fn park(
        &self,
        file: &File,
        (parent, name): (BorrowedFd, &[u8]),
        key: u128,
    ) -> Option<PathBuf> {
        let parked = self.new_name(key).ok()?;
        // The lock says that it is in use.
        try_lock(file).ok()?;
        renameat(parent, name, CWD, &parked).ok().map(|()| parked)
    }

    /// Deletes those of one file that are no longer than `size`, and not being filled.
    pub(super) fn forget(&self, key: u128, size: u64) {
        for partial in self.of(key) {
            if !is_in_use(partial) && partial.metadata().is_ok_and(|found| found.len() <= size) {
                let _ = fs::remove_file(partial);
            }
        }
    }

    /// For a target that no later transfer will have.
    pub fn discard(self) {
        self.found.iter().for_each(|partial| drop(fs::remove_file(partial)));
    }

    /// Takes the large files at or below `name`, which was to become `path` and is about to be
    /// deleted. What can't be kept is sent again.
    pub fn keep(&self, parent: BorrowedFd, name: &[u8], path: &[u8]) {
        let Ok(Some(stat)) = folder::look(parent, name) else { return };
        let size = stat.st_size as u64;
        match file_type(&stat) {
            // Another name for it may be that of a file that has landed.
            FileType::RegularFile if is_large(size) && stat.st_nlink == 1 => {
                let key = key_of(path);
                if self.shelve(parent, name, key).is_ok() {
                    self.forget(key, size);
                }
            }
            FileType::Directory => {
                let Ok(inner) = folder::unlock(parent, name, &stat) else { return };
                for child in folder::list(inner.as_fd()).unwrap_or_default() {
                    self.keep(inner.as_fd(), &child, &join(path, &child));
                }
            }
            _ => {}
        }
    }

    pub(super) fn shelve(&self, parent: BorrowedFd, name: &[u8], key: u128) -> io::Result<()> {
        let kept = self.new_name(key)?;
        if renameat(parent, name, CWD, &kept).is_ok() {
            return Ok(());
        }
        let (file, _) = folder::open_file(parent, name, false)?;
        let found = file.metadata()?;
        // If this process is killed during the copy, nothing is left in the tree.
        remove(parent, name)?;
        let copy = folder::create_file(CWD, as_bytes(&kept))?;
        let disk = rustix::fs::fstatvfs(&copy)?;
        let has_room = disk.f_bavail.saturating_mul(disk.f_frsize) / 2 > found.blocks() * 512;
        let copied = match has_room {
            true => copy_sparse(&file, &copy, &found, || Ok(())).map(drop),
            false => Err(io::ErrorKind::StorageFull.into()),
        };
        copied.inspect_err(|_| drop(fs::remove_file(&kept)))
    }

    fn stem(&self, key: u128) -> String {
        format!("{}-{key:032x}", self.prefix)
    }

    fn new_name(&self, key: u128) -> io::Result<PathBuf> {
        Ok(PARTIALS.make()?.join(format!("{}-{}", self.stem(key), random_name()?)))
    }
}

fn is_named(file: &Path, start: &str) -> bool {
    file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(start.as_bytes()))
}
