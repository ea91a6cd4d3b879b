//! Where this machine has a version of a file: one that was sent, or one that was pulled.

use std::io::{self, Cursor, Read, Seek};
use std::iter::once_with;
use std::os::fd::AsFd;
use std::path::Path;

use super::handle::link_in;
use super::landing::names_beside;
use super::listing::{State, split};
use super::record::Record;
use super::tree::Tree;
use crate::error::Result;
use crate::folder;
use crate::gitignore::git;
use crate::trail::{as_path, join};

/// Where the folder has the sandbox's `state` of `path`: there, or beside it after a clash.
pub(crate) fn place_of(tree: &mut Tree, path: &[u8], state: &State) -> Result<Option<Vec<u8>>> {
    if tree.state(path)?.as_ref() == Some(state) {
        return Ok(Some(path.into()));
    }
    let (above, name) = split(path);
    for beside in names_beside(name).map(|name| join(above, &name)) {
        let Some(copy) = tree.state(&beside)? else { break };
        if copy == *state {
            return Ok(Some(beside));
        }
    }
    Ok(None)
}

/// Whether the folder still has the sandbox's `state` of `path`, which a pull gave it. `merged` is
/// what that pull wrote, if it merged lines.
pub(crate) fn has_copy(
    tree: &mut Tree,
    path: &[u8],
    state: &State,
    merged: Option<&State>,
) -> bool {
    let has = |tree: &mut Tree, state| place_of(tree, path, state).is_ok_and(|it| it.is_some());
    has(tree, state) || merged.is_some_and(|merged| has(tree, merged))
}

/// Writes `path` as it was in `state`, from the contents kept at `place`, the synced folder or its git.
/// False if none has that content.
pub(crate) fn write_old(
    record: &Record,
    place: &Path,
    old: &mut Tree,
    path: &[u8],
    state: Option<&State>,
) -> Result<bool> {
    let (mode, size, hash) = match state {
        Some(&State::File { mode, size, hash }) => (mode, size, hash),
        Some(State::Link(text)) => return link_in(old, path, text).map(|()| true),
        _ => return Ok(true),
    };
    let created = folder::create_file(old.make_holder(path)?.as_fd(), split(path).1);
    let mut file = old.check("write", path, created)?;
    let original = || Tree::open(as_path(&record.folder)).ok()?.old_version(path);
    let kept = record.contents.open(place, hash);
    let files = kept.into_iter().chain(once_with(original).flatten());
    let files = files.map(|file| Box::new(file) as Box<dyn Read>);
    let in_git = ["", "HEAD"].into_iter().filter_map(|revision| {
        let name = format!("{revision}:./{}", as_path(path).to_str()?);
        let said = git(as_path(&record.folder), &["cat-file", "blob", &name]).ok()?;
        Some(Box::new(Cursor::new(said.stdout)) as Box<dyn Read>)
    });
    for source in files.chain(in_git) {
        let copied = file.rewind().and_then(|()| io::copy(&mut source.take(size), &mut file));
        old.check("write", path, copied)?;
        if old.state(path)?.and_then(|written| written.content()) == Some((size, hash)) {
            old.check("write", path, rustix::fs::fchmod(file, folder::mode(mode)))?;
            return Ok(true);
        }
    }
    old.remove_all(path).map(|_| false)
}
