//! Merges the edits that both sides made to different lines of a text file, with git's own merge.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::listing::State;
use super::record::Record;
use super::tree::Tree;
use super::verdict::Change;
use super::versions::write_old;
use crate::error::Result;
use crate::gitignore::git;

/// A larger file clashes.
const MOST_BYTES: u64 = 16 << 20;

pub(super) fn is_small_file(state: &State) -> bool {
    state.content().is_some_and(|(size, _)| size <= MOST_BYTES)
}

pub(super) fn may_merge(change: &Change) -> bool {
    [&change.base, &change.ours, &change.theirs]
        .iter()
        .all(|it| it.as_ref().is_some_and(is_small_file))
}

/// Writes the merged file into `stage`, which has the sandbox's, and gives its state and name. None
/// if the edits clash, the file is no text, its base is not known or git is not installed.
pub(super) fn merge(
    record: &Record,
    place: &Path,
    stage: &mut Tree,
    path: &[u8],
    change: &Change,
) -> Result<Option<(State, Vec<u8>)>> {
    let Some(theirs) = change.staged.as_deref().map(|name| stage.path(name)) else {
        return Ok(None);
    };
    let mut versions = Vec::new();
    for (name, state) in [("ours", &change.ours), ("base", &change.base)] {
        stage.remove_all(name.as_bytes())?;
        let mut tree = Tree::create(&stage.root.join(name))?;
        if !write_old(record, place, &mut tree, path, state.as_ref())? {
            return Ok(None);
        }
        versions.push(tree.path(path));
    }
    // The stage's name is text, and the file's may not be.
    let names = ["ours.txt", "base.txt"];
    for (version, name) in versions.iter().zip(names) {
        stage.check("write", path, fs::rename(version, stage.root.join(name)))?;
    }
    let theirs = theirs.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    let merged = git(&stage.root, &["merge-file", "--quiet", names[0], names[1], theirs]);
    if !merged.is_ok_and(|it| it.status.success()) {
        return Ok(None);
    }
    let name = format!("{theirs}-merged");
    let file = stage.root.join(&name);
    let moved = fs::rename(stage.root.join(names[0]), &file)
        .and_then(|()| fs::set_permissions(&file, Permissions::from_mode(mode(change))));
    stage.check("write", path, moved)?;
    Ok(stage.state(name.as_bytes())?.map(|state| (state, name.into())))
}

/// Ours, with the bits that the sandbox changed.
fn mode(change: &Change) -> u32 {
    let [base, ours, theirs] = [&change.base, &change.ours, &change.theirs].map(|it| match it {
        Some(State::File { mode, .. }) => *mode,
        _ => 0,
    });
    let changed = base ^ theirs;
    ours & !changed | theirs & changed
}
