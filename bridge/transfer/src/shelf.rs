//! Private folders, at either end, for what makes a later transfer cheaper and can be lost at any
//! time. They are in `TMPDIR`, or else in `/var/tmp`, which unlike `/tmp` is seldom in memory.

use std::cmp::Reverse;
use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::PathBuf;
use std::time::SystemTime;

use rustix::fs::{Access, access};
use rustix::process::geteuid;

use crate::folder::OWNER_ALL;

/// How long a file lasts after its last change.
const KEPT_FOR_SECONDS: i64 = 7 * 24 * 60 * 60;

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

    /// Deletes the files that are too old or too many, and gives the rest.
    pub fn sweep(&self) -> Vec<PathBuf> {
        let entries = self.find().and_then(fs::read_dir).into_iter().flatten().flatten();
        let mut files: Vec<_> = entries
            .filter_map(|it| Some((Reverse(it.metadata().ok()?.ctime()), it.path())))
            .collect();
        files.sort();
        let now = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs() as i64);
        let fresh = files.partition_point(|(changed, _)| now - changed.0 < KEPT_FOR_SECONDS);
        for (_, path) in files.split_off(fresh.min(self.most_files)) {
            let _ = fs::remove_file(path);
        }
        files.into_iter().map(|(_, path)| path).collect()
    }

    fn path(&self) -> PathBuf {
        let is_lasting =
            std::env::var_os("TMPDIR").is_none() && access("/var/tmp", Access::WRITE_OK).is_ok();
        let parent = if is_lasting { "/var/tmp".into() } else { std::env::temp_dir() };
        parent.join(format!(".evermore-{}-{}", self.name, geteuid().as_raw()))
    }
}
