//! Files in the state folder. Each is written as a stream is, so it is checked, and
//! opens with the version of its format.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::error::{Error, Result};
use crate::folder;
use crate::stream::{Input, Output, version};
use crate::trail::as_bytes;

/// How long the content of files outlasts its last use.
const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// What `read` makes of the file and its format, which is at most `latest`. If there is no file, it
/// is the default.
pub(crate) fn load<T: Default>(
    path: &Path,
    latest: u64,
    read: impl FnOnce(&mut Input, u64) -> Result<T>,
) -> Result<T> {
    let mut file = match File::open(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(T::default()),
        other => other.map_err(|cause| Error::file("read", path, cause))?,
    };
    let mut input = Input::new(&mut file, "file", version::STORED);
    let damaged = |_| {
        Error::new(
            format_args!("{} is damaged", path.display()),
            "delete it; until the next sync, a pull then takes every difference for a clash",
        )
    };
    match input.number().map_err(damaged)? {
        format if format <= latest => read(&mut input, format).map_err(damaged),
        _ => Err(Error::new(
            format_args!("{} was written by a later version of host-harness", path.display()),
            "use that version",
        )),
    }
}

/// Replaces the file whole. Only one process at a time may save it.
pub(crate) fn save(
    path: &Path,
    format: u64,
    write: impl FnOnce(&mut Output) -> Result<()>,
) -> Result<()> {
    let mut bytes = Vec::new();
    let mut output = Output::uncompressed(&mut bytes);
    output.number(format)?;
    write(&mut output)?;
    output.end_turn()?;
    path.parent().map(folder::make_private).transpose()?;
    let draft = path.with_extension("new");
    fs::write(&draft, bytes)
        .and_then(|()| fs::rename(&draft, path))
        .map_err(|cause| Error::file("write", path, cause))
}

/// The file among `files` that is about `folder`.
pub(crate) fn file_for(files: &Path, folder: &Path) -> PathBuf {
    files.join(format!("{:032x}", twox_hash::XxHash3_128::oneshot(as_bytes(folder))))
}

/// What has lain unused in `folder` for too long.
pub(crate) fn unused(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let age = |entry: &fs::DirEntry| entry.metadata().ok()?.modified().ok()?.elapsed().ok();
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(move |entry| age(entry) > Some(KEPT_FOR)).map(|entry| entry.path())
}

/// Nanoseconds since 1970.
pub(crate) fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_nanos() as u64)
}
