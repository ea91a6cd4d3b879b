//! Takes the last pull into a folder back. It is a merge too, so it saves what it replaces.

use std::collections::{BTreeMap, HashMap};
use std::os::fd::AsFd;
use std::path::Path;

use super::handle::lock_record;
use super::landing;
use super::last_pull::{LastPull, Steps};
use super::listing::{Changes, Listing, State, split, steps, to_path};
use super::merge::Merge;
use super::record::Record;
use super::report::{Pulled, Undone};
use super::results::Results;
use super::tree::Tree;
use super::verdict::Change;
use crate::draft::Scratch;
use crate::error::{Error, Result};
use crate::trail::as_bytes;
use crate::turn::Turn;

/// Acts on `start`, or on the nearest folder above it that was pulled into. With a `place`, it
/// refuses a pull from any sandbox but the one whose record is there.
pub fn undo_pull(state: &Path, start: &Path, place: Option<&Path>) -> Result<Undone> {
    let start = Tree::open(start)?.root;
    let load = |folder| Some((folder, LastPull::load(state, folder).transpose()?));
    let nothing = || {
        let problem = format!("there is no pull into {} to take back", start.display());
        Error::new(
            problem,
            "only the last pull can be taken back, once, from the folder that it went to",
        )
    };
    let (folder, last) = start.ancestors().find_map(load).ok_or_else(nothing)?;
    let locked = last?.place;
    let lock = locked.is_dir().then(|| lock_record(&locked, &|| false)).transpose()?;
    let _turn = Turn::take(&[folder], &|| false)?;
    let last = LastPull::load(state, folder)?.ok_or_else(nothing)?;
    if last.place != locked || place.is_some_and(|place| place != last.place) {
        return Err(Error::new(
            format_args!("the last pull into {} was from another sandbox", folder.display()),
            "to take that one back, name no lease",
        ));
    }
    if lock.is_some() {
        // This comes first, so that at no time does the record count on a copy that has gone.
        forget_given(&last, folder)?;
    }
    let undone = restore(state, &mut Tree::open(folder)?, &last)?;
    LastPull::forget(state, folder).map(|()| undone)
}

/// Lets the next pull bring the same changes.
fn forget_given(last: &LastPull, folder: &Path) -> Result<()> {
    let mut record = Record::load(&last.place)?;
    if record.synced_at != last.synced_at {
        return Ok(());
    }
    record.pulled.insert(as_bytes(folder).into(), last.given_before.clone());
    record.merged.retain(|path, _| !last.steps.0.contains_key(path));
    record.save(&last.place)
}

fn restore(state: &Path, tree: &mut Tree, last: &LastPull) -> Result<Undone> {
    let stage = Scratch::within(&tree.root)?;
    let mut saved = last.saved_in.as_deref().and_then(|folder| Tree::open(folder).ok());
    let mut changes = BTreeMap::new();
    let mut left = Vec::new();
    for (path, [before, after]) in &last.steps.0 {
        let ours = tree.state(path)?;
        if ours == *before {
            continue;
        }
        if ours != *after || is_blocked(tree, path, &changes)? {
            left.push(to_path(path));
            continue;
        }
        let mut change =
            Change { base: after.clone(), theirs: before.clone(), ..Change::default() };
        if let Some(file) = before.as_ref().filter(|it| it.content().is_some()) {
            let name = changes.len().to_string().into_bytes();
            let is_staged = saved.as_mut().map(|saved| bring(saved, path, file, &stage, &name));
            if !is_staged.transpose()?.unwrap_or(false) {
                left.push(to_path(path));
                continue;
            }
            change.staged = Some(name);
        }
        changes.insert(path.clone(), change);
    }
    let mut results = Results::load(state, &tree.root)?;
    let mut changed = Pulled::default();
    Merge {
        state,
        saved: None,
        given: &mut Changes::new(),
        merged: &mut Listing::new(),
        steps: &mut Steps::default(),
        changes: &changes,
        stage: Some(&stage),
        links: None,
        results: &mut results,
        report: &mut changed,
        folders: HashMap::new(),
        tree,
    }
    .run()?;
    results.save()?;
    Ok(Undone { folder: tree.root.clone(), changed, left, earlier_in: last.saved_in.clone() })
}

/// Whether a file or link that is to stay has the name of a folder on the way to `path`.
fn is_blocked(tree: &mut Tree, path: &[u8], changes: &BTreeMap<Vec<u8>, Change>) -> Result<bool> {
    for step in steps(split(path).0).filter(|step| !changes.contains_key(*step)) {
        if tree.state(step)?.is_some_and(|it| it.is_leaf()) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Copies a saved file into the stage, if it is still as it was saved.
fn bring(
    saved: &mut Tree,
    path: &[u8],
    file: &State,
    stage: &Scratch,
    name: &[u8],
) -> Result<bool> {
    if saved.state(path)?.as_ref() != Some(file) {
        return Ok(false);
    }
    let copied =
        landing::copy(saved.holder(path)?.as_fd(), split(path).1, stage.folder.as_fd(), name);
    saved.check("read", path, copied).map(|()| true)
}
