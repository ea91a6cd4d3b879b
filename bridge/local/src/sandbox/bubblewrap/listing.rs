//! What `/etc` holds, and a quick way to tell that it has not changed.

use std::fs::{self, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::system::{NEEDED_ENTRIES, entries_leading_out, is_for_everyone};
use crate::disk::{self, Outlasts};
use crate::sandbox::expiry::now_ms;

pub const ETC: &str = "/etc";
/// In the state folder. The name has the format's version.
const FILE: &str = "system-stamps.v1.json";
/// A later change might fall in the same tick of the clock as one that is younger than this.
const SETTLED_SECONDS: i64 = 2;

/// Each entry that everyone may read, and the unreadable ones of each folder that they may. A folder
/// comes before what it holds, and a link has no metadata.
pub fn list(folder: &Path, private: &[PathBuf], found: &mut Vec<(PathBuf, Option<Metadata>)>) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let path = entry.path();
        if entry.file_type().is_ok_and(|kind| kind.is_symlink()) {
            found.push((path, None));
        } else if let Ok(it) = entry.metadata()
            && (it.is_dir() || it.is_file())
            && !private.contains(&path)
        {
            let goes_in = it.is_dir() && is_for_everyone(&it);
            found.push((path.clone(), Some(it)));
            if goes_in {
                list(&path, private, found);
            }
        }
    }
}

/// Stands for one state of `/etc`. A folder's time changes with its entries, so checking this takes
/// no listing of a folder and no reading of a link.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stamps {
    pub hash: u64,
    paths: Vec<PathBuf>,
    /// See [`entries_leading_out`].
    pub leading_out: Vec<PathBuf>,
}

impl Stamps {
    pub fn now(state: &Path, private: &[PathBuf]) -> Self {
        let file = state.join(FILE);
        let known = fs::read(&file).ok().and_then(|it| serde_json::from_slice::<Self>(&it).ok());
        let holds =
            |it: &Self| it.hash == hash(private, it.paths.iter().map(|it| it.metadata().ok()));
        if let Some(known) = known.filter(holds) {
            return known;
        }
        let etc = Path::new(ETC);
        // These may be links.
        let tops = NEEDED_ENTRIES.iter().map(|name| etc.join(name)).chain([etc.into()]);
        let mut found = Vec::from_iter(tops.map(|path| (path.clone(), path.metadata().ok())));
        let mut entries = Vec::new();
        list(etc, private, &mut entries);
        found.extend(entries.into_iter().filter(|(_, metadata)| metadata.is_some()));
        let (paths, metadata): (Vec<_>, Vec<_>) = found.into_iter().unzip();
        let settled_before = (now_ms() / 1000) as i64 - SETTLED_SECONDS;
        let is_settled = metadata.iter().flatten().all(|it| it.ctime() < settled_before);
        let hash = hash(private, metadata.into_iter());
        let stamps = Self { hash, paths, leading_out: entries_leading_out(etc) };
        if is_settled && let Ok(text) = serde_json::to_vec(&stamps) {
            _ = disk::replace(&file, Some(&text), Outlasts::Kill);
        }
        stamps
    }
}

fn hash(private: &[PathBuf], files: impl Iterator<Item = Option<Metadata>>) -> u64 {
    let mut hasher = DefaultHasher::new();
    // A power cut may leave a copy with empty files.
    (fs::read("/proc/sys/kernel/random/boot_id").ok(), private).hash(&mut hasher);
    for file in files {
        file.map(|it| (it.dev(), it.ino(), it.ctime(), it.ctime_nsec())).hash(&mut hasher);
    }
    hasher.finish()
}
