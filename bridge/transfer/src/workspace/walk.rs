//! Finds the entries of a tree: those that git's rules leave visible, or those of a selection.

use std::os::fd::AsFd;

use rustix::fs::FileType;

use super::listing::{Listing, MAX_ENTRIES, State, split, steps};
use super::omissions::Omissions;
use super::selection::Selection;
use super::tree::{Tree, is_folder};
use crate::draft::is_draft;
use crate::error::{Error, Result};
use crate::folder::file_type;
use crate::gitignore::{IgnoreFiles, Ignores, Rules};
use crate::trail::{MAX_DEPTH, MAX_PATH, join, too_deep};

/// What no rule ignores. A folder that holds nothing else is not visible either.
#[derive(Default)]
pub(crate) struct Visible {
    /// Each path, and whether it is a folder. A folder comes straight after what is in it.
    pub entries: Vec<(Vec<u8>, bool)>,
    /// Whether the tree has more, apart from its own `.git`.
    pub has_hidden: bool,
    /// The folders below the root that hold a `.git`, outer ones first.
    pub repositories: Vec<Vec<u8>>,
    /// What transfers were building.
    pub drafts: Vec<Vec<u8>>,
    pub ignore_files: IgnoreFiles,
}

impl Visible {
    pub fn find(tree: &mut Tree, rules: &Rules) -> Result<Self> {
        let mut visible = Self::default();
        visible.has_hidden = visible.walk(tree, &mut Ignores::nested(rules), b"")?;
        visible.repositories.sort();
        Ok(visible)
    }

    /// Says whether it hid anything.
    fn walk(&mut self, tree: &mut Tree, ignores: &mut Ignores, folder: &[u8]) -> Result<bool> {
        let rules = tree.folder(folder)?.and_then(|open| ignores.enter(open.as_fd(), folder));
        self.ignore_files.extend(rules.map(|text| (folder.into(), text)));
        let mut has_hidden = false;
        for (path, kind) in children(tree, folder, self.entries.len())? {
            let name = split(&path).1;
            if name == b".git" {
                self.repositories.extend((!folder.is_empty()).then(|| folder.into()));
                has_hidden |= !folder.is_empty();
            } else if is_draft(name) {
                self.drafts.push(path);
            } else {
                let before = self.entries.len();
                let is_folder = kind == FileType::Directory;
                let hides = ignores.matches(&path, is_folder)
                    || is_folder && !tree.is_closed(&path)? && self.walk(tree, ignores, &path)?;
                has_hidden |= hides;
                if !hides || self.entries.len() > before {
                    self.entries.push((path, is_folder));
                }
            }
        }
        Ok(has_hidden)
    }
}

/// Adds what is selected below `folder`. Of the `omissions` it adds only what is named, and a mark
/// for each that has more.
pub(crate) fn list_selected(
    tree: &mut Tree,
    selection: &Selection,
    omissions: Option<&Omissions>,
    folder: &[u8],
    listing: &mut Listing,
) -> Result<()> {
    for (path, _) in children(tree, folder, listing.len())? {
        let is_selected = selection.selects(&path);
        if is_draft(split(&path).1) || !(is_selected || selection.leads_into(&path)) {
            continue;
        }
        if selection.unnamed_git(&path).is_some() {
            listing.extend(is_selected.then_some((path, State::Other)));
            continue;
        }
        let Some(stat) = tree.stat(&path)? else { continue };
        let is_omitted = omissions.is_some_and(|it| it.has(&path, is_folder(&stat), tree));
        let named = is_omitted.then(|| selection.naming(&path));
        let wanted = named.as_ref().unwrap_or(selection);
        let goes_in = is_folder(&stat) && (wanted.selects(&path) || wanted.leads_into(&path));
        if goes_in && tree.is_closed(&path)? {
            listing.insert(path, State::Unreadable);
            continue;
        }
        if wanted.selects(&path) {
            listing.insert(path.clone(), tree.state_of(&path, &stat)?);
        } else if is_selected {
            listing.insert(path.clone(), State::LeftOut);
        }
        if goes_in {
            list_selected(tree, wanted, omissions.filter(|_| !is_omitted), &path, listing)?;
        }
    }
    Ok(())
}

/// The paths in a folder and their types, if they keep to the limits with `found` entries before them.
fn children(tree: &mut Tree, folder: &[u8], found: usize) -> Result<Vec<(Vec<u8>, FileType)>> {
    let mut paths = tree.names(folder)?;
    for (path, kind) in &mut paths {
        *path = join(folder, path);
        if *kind == FileType::Unknown {
            *kind = tree.stat(path)?.as_ref().map_or(*kind, file_type);
        }
    }
    if (found + paths.len()) as u64 > MAX_ENTRIES {
        return Err(Error::over_limit(MAX_ENTRIES, "entries"));
    }
    if !paths.is_empty() && steps(folder).count() >= MAX_DEPTH {
        return Err(too_deep(&tree.root));
    }
    match paths.iter().find(|(path, _)| path.len() > MAX_PATH) {
        Some((path, _)) => tree.check("read", path, Err(rustix::io::Errno::NAMETOOLONG)),
        None => Ok(paths),
    }
}
