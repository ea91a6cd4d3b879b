//! Private folders, at either end, for what makes a later transfer cheaper and can be lost at any
//! time. They are in `TMPDIR`, or else in `/var/tmp`, which unlike `/tmp` is seldom in memory.

use std::cmp::Reverse;
use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::{Access, access};
use rustix::process::geteuid;

use crate::folder::OWNER_ALL;
use crate::turn::try_lock;

/// How long a file lasts after its last change.
const KEPT_FOR_SECONDS: i64 = 7 * 24 * 60 * 60;
/// A file goes once those that are newer take this much.
const NEWER_BYTES: u64 = 16 << 30;

pub(crate) const INDEXES: Shelf = Shelf { name: "indexes-v1", most_files: 200 };
pub(crate) const PARTIALS: Shelf = Shelf { name: "partials-v1", most_files: 10_000 };

pub(crate) struct Shelf {
    /// It ends in the version of the format of the files.
    name: &'static str,
    most_files: usize,
}

impl Shelf {
    /// The folder, if it is there and only this user can reach into it.
    pub fn find(&self) -> io::Result<PathBuf> {
        let path = self.path();
        let found = path.symlink_metadata()?;
        let is_private = found.uid() == geteuid().as_raw() && found.mode() & 0o077 == 0;
        if found.is_dir() && is_private {
            Ok(path)
        } else {
            Err(ErrorKind::PermissionDenied.into())
        }
    }

    pub fn make(&self) -> io::Result<PathBuf> {
        // If this fails for any reason but that it is there, so does finding it.
        let _ = DirBuilder::new().mode(OWNER_ALL).create(self.path());
        self.find()
    }

    /// Deletes the files that are too old, too many or too much, and gives the rest.
    pub fn sweep(&self) -> Vec<PathBuf> {
        let entries = self.find().and_then(fs::read_dir).into_iter().flatten().flatten();
        let mut files: Vec<_> =
            entries.filter_map(|it| Some((it.metadata().ok()?, it.path()))).collect();
        files.sort_by_key(|(found, _)| Reverse((found.ctime(), found.ctime_nsec())));
        let now = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs() as i64);
        let mut kept = Vec::new();
        let mut newer_bytes = 0;
        for (found, path) in files {
            let has_room = kept.len() < self.most_files && newer_bytes < NEWER_BYTES;
            if has_room && now - found.ctime() < KEPT_FOR_SECONDS || is_in_use(&path) {
                newer_bytes += found.blocks() * 512;
                kept.push(path);
            } else {
                let _ = fs::remove_file(path);
            }
        }
        kept
    }

    fn path(&self) -> PathBuf {
        let named = std::env::var_os("TMPDIR").map(PathBuf::from).filter(|it| it.is_absolute());
        let usual =
            || if access("/var/tmp", Access::WRITE_OK).is_ok() { "/var/tmp" } else { "/tmp" };
        let parent = named.unwrap_or_else(|| usual().into());
        parent.join(format!(".evermore-{}-{}", self.name, geteuid().as_raw()))
    }
}

/// Whoever fills a file holds its lock.
pub(crate) fn is_in_use(path: &Path) -> bool {
    File::open(path).is_ok_and(|it| matches!(try_lock(&it), Ok(false)))
}
