//! Writing a file so that a kill, or if need be a power cut, leaves the old one or the new.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

/// What a write must outlast.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outlasts {
    /// Enough for a sandbox that a power cut ends anyway, and it waits for no disk.
    Kill,
    PowerCut,
}

/// Replaces a file with one that only its owner can read, or with None removes it.
pub fn replace(path: &Path, content: Option<&[u8]>, outlasts: Outlasts) -> io::Result<()> {
    match content {
        Some(content) => {
            let draft = path.with_extension("draft");
            write(&draft, content, outlasts)
                .and_then(|()| fs::rename(&draft, path))
                .inspect_err(|_| drop(fs::remove_file(&draft)))?;
        }
        None => _ = if_found(fs::remove_file(path))?,
    }
    match path.parent() {
        Some(folder) if outlasts == Outlasts::PowerCut => sync(folder),
        _ => Ok(()),
    }
}

fn write(path: &Path, content: &[u8], outlasts: Outlasts) -> io::Result<()> {
    let mut file =
        File::options().write(true).create(true).truncate(true).mode(0o600).open(path)?;
    file.write_all(content)?;
    if outlasts == Outlasts::PowerCut { file.sync_all() } else { Ok(()) }
}

/// Makes a file's content, or the names in a folder, outlast a power cut.
pub fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// Makes a folder, and those above it, for their owner alone.
pub fn make_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// None in place of the error that a file is missing.
pub fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Waits for the disk on another thread, so that other leases' requests go on.
pub async fn aside<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}
