//! What a sandbox's folder says once its files are kept, or its sandbox has stopped.

use std::io;
use std::path::Path;

use bridge_wire::error::ErrorBody;
use bridge_wire::lease::StopCause;

use super::copies::make_durable;
use super::expiry::ExpiryFile;
use super::fate;
use super::folder::ROOT;
use super::plan::Plan;
use super::refusal::not_saved;

/// Keeps a sandbox's files where they are, whatever becomes of it and of this machine.
pub async fn save(folder: &Path) -> Result<(), ErrorBody> {
    fate::keep(folder).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => not_saved(io::Error::other("it is ending")),
        _ => not_saved(error),
    })?;
    make_durable(folder).await.map_err(not_saved)
}

/// What the core calls the files of a sandbox or a copy, if they are kept. The folder is enough to
/// find them, so it only says what kind they are.
pub fn handle(folder: &Path) -> Option<String> {
    // Files that can't be looked at now are not gone.
    if !fate::is_kept(folder).unwrap_or(true) {
        return None;
    }
    if folder.join(ROOT).exists() {
        return Some("folder".into());
    }
    Plan::read(folder).map_or(true, |plan| plan.container.is_some()).then(|| "container".into())
}

/// Why and when a sandbox stopped that no bridge was watching.
pub fn last_stop(folder: &Path) -> (StopCause, Option<u64>) {
    let Ok(expiry) = ExpiryFile::open(folder) else { return (StopCause::Unknown, None) };
    expiry.report().map_or((StopCause::Unknown, expiry.written_at()), |it| (it.cause, it.at))
}
