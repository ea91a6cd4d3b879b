//! Finds where a workspace may differ from its last step, without reading any file.

use std::collections::{BTreeMap, BTreeSet};

use rustix::fs::{FileType, Stat};

use super::entry::{Entry, HOST_FOLDERS, MOST_ENTRIES, below};
use super::memory::Known;
use super::rule::can_be_built_again;
use super::tracked::{Tracked, is_index};
use crate::draft::is_draft;
use crate::entry::Meta;
use crate::error::{Error, Result};
use crate::folder::file_type;
use crate::index::stamp;
use crate::trail::{MAX_DEPTH, MAX_NAME, MAX_PATH, join};
use crate::watch::Watch;
use crate::workspace::built::Paths;
use crate::workspace::listing::{State, is_within_any, split, steps};
use crate::workspace::tree::Tree;

pub(super) enum Found {
    Gone,
    Other(Entry),
    /// A file of this size, which is yet to be read.
    File(u64),
}

pub(super) struct Survey<'a> {
    pub tree: &'a mut Tree,
    pub known: &'a BTreeMap<Vec<u8>, Known>,
    /// The paths that the watch has named. Their files are read whatever their times say.
    pub suspects: &'a BTreeSet<Vec<u8>>,
    /// So are those with these inodes.
    pub mapped: &'a BTreeSet<u64>,
    pub mounts: &'a BTreeSet<Vec<u8>>,
    pub partial: &'a mut BTreeSet<Vec<u8>>,
    pub tracked: Tracked,
    /// It is given up if it can't take in every folder.
    pub watch: &'a mut Option<Watch>,
    pub found: BTreeMap<Vec<u8>, Found>,
}

impl Survey<'_> {
    pub fn look_everywhere(&mut self) -> Result<()> {
        self.enter(b"")
    }

    /// False if that is not enough, since one of them has other names.
    pub fn look_at_suspects(&mut self) -> Result<bool> {
        let mut visited = BTreeSet::new();
        for path in self.suspects {
            // A change at the top of an environment may show that it is more than that.
            let is_left_out = self.entry(split(path).0) == Some(&Entry::LeftOut);
            let path = if is_left_out { split(path).0 } else { path };
            let above = split(path).0;
            let is_recorded = above.is_empty() || self.entry(above).is_some_and(Entry::is_folder);
            if is_recorded && !is_within_any(path, &visited) {
                self.visit(path.to_vec())?;
                visited.insert(path.to_vec());
            }
        }
        if self.found.keys().any(|path| is_index(path)) {
            let left_out = self.known.iter().filter(|(_, known)| known.entry == Entry::LeftOut);
            for (path, _) in left_out.filter(|(path, _)| !is_within_any(path, &visited)) {
                self.visit(path.clone())?;
            }
        }
        let files = self.found.iter().filter(|(_, found)| matches!(found, Found::File(_)));
        let mut stats = files.filter_map(|(path, _)| self.tree.stat(path).ok()?);
        Ok(stats.all(|stat| stat.st_nlink <= 1))
    }

    fn entry(&self, path: &[u8]) -> Option<&Entry> {
        self.known.get(path).map(|known| &known.entry)
    }

    fn visit(&mut self, path: Vec<u8>) -> Result<()> {
        let name = split(&path).1;
        if is_draft(name) || HOST_FOLDERS.iter().any(|folder| folder.as_bytes() == name) {
            return Ok(());
        }
        if self.found.len() as u64 > MOST_ENTRIES {
            return Err(too_many());
        }
        let found = match self.tree.stat(&path) {
            Ok(None) => Found::Gone,
            Ok(Some(_)) if self.mounts.contains(&path) || self.is_beside_tracked(&path) => {
                Found::Other(Entry::LeftOut)
            }
            Ok(Some(stat)) => match self.judge(&path, &stat) {
                Some(found) => found,
                None => return Ok(()),
            },
            Err(_) => Found::Other(Entry::Unreadable),
        };
        match &found {
            Found::Other(Entry::Folder { .. }) => self.enter(&path)?,
            _ => self.lose_all_below(&path),
        }
        let is_same = match &found {
            Found::Gone => self.entry(&path).is_none(),
            Found::Other(entry) => self.entry(&path) == Some(entry),
            Found::File(_) => false,
        };
        self.found.extend((!is_same).then_some((path, found)));
        Ok(())
    }

    /// What has been recorded once stays so, even if the repository is deleted.
    fn is_beside_tracked(&mut self, path: &[u8]) -> bool {
        is_within_any(split(path).0, self.partial)
            && self.entry(path).is_none_or(Entry::is_unknown)
            && !self.tracked.has(self.tree, path)
    }

    /// None for a file that is known to be as it was.
    fn judge(&mut self, path: &[u8], stat: &Stat) -> Option<Found> {
        Some(match file_type(stat) {
            FileType::RegularFile => {
                let last = self.known.get(path).and_then(|known| known.stamp);
                let is_suspect = self.suspects.contains(path) || self.mapped.contains(&stat.st_ino);
                if last == Some(stamp(stat)) && !is_suspect {
                    return None;
                }
                Found::File(stat.st_size as u64)
            }
            FileType::Directory => Found::Other(self.judge_folder(path, stat)),
            FileType::Symlink => match self.tree.state_of(path, stat) {
                Ok(State::Link(text)) => Found::Other(Entry::Link(text)),
                _ => Found::Gone,
            },
            _ => Found::Gone,
        })
    }

    fn judge_folder(&mut self, path: &[u8], stat: &Stat) -> Entry {
        let is_too_deep = steps(path).count() >= MAX_DEPTH || path.len() + MAX_NAME >= MAX_PATH;
        if is_too_deep || self.tree.is_closed(path).unwrap_or(true) {
            return Entry::Unreadable;
        }
        // A mark that is put among recorded files must not take them out of the history.
        let has_work = below(self.known, path).next().is_some();
        let may_be_built = self.partial.remove(path) || !has_work;
        if may_be_built && can_be_built_again(path, self) {
            if !has_work && !self.tracked.has(self.tree, path) {
                return Entry::LeftOut;
            }
            self.partial.insert(path.into());
        }
        Entry::Folder { mode: Meta::of(stat).mode }
    }

    /// The folder is watched before it is listed, so that no change falls between the two.
    fn watch_and_list(&mut self, folder: &[u8]) -> Result<Vec<Vec<u8>>> {
        self.watch.take_if(|watch| !watch.add(&self.tree.path(folder), folder));
        Ok(self.tree.names(folder)?.into_iter().map(|(name, _)| join(folder, &name)).collect())
    }

    fn enter(&mut self, folder: &[u8]) -> Result<()> {
        let paths = self.watch_and_list(folder)?;
        for path in self.known_in(folder) {
            if paths.binary_search(&path).is_err() {
                self.lose_all_below(&path);
                self.found.insert(path, Found::Gone);
            }
        }
        paths.into_iter().try_for_each(|path| self.visit(path))
    }

    fn known_in(&self, folder: &[u8]) -> Vec<Vec<u8>> {
        let paths = below(self.known, folder).map(|(path, _)| path);
        paths.filter(|path| split(path).0.len() == folder.len()).cloned().collect()
    }

    fn lose_all_below(&mut self, folder: &[u8]) {
        self.found.extend(below(self.known, folder).map(|(path, _)| (path.clone(), Found::Gone)));
    }
}

impl Paths for Survey<'_> {
    fn has(&mut self, path: &[u8]) -> bool {
        self.tree.has(path)
    }

    /// A later name there may change what the folder is taken for, so it is watched.
    fn names_in(&mut self, folder: &[u8]) -> Vec<Vec<u8>> {
        self.watch_and_list(folder).iter().flatten().map(|path| split(path).1.into()).collect()
    }
}

pub(super) fn too_many() -> Error {
    Error::new(
        format_args!("the workspace has over {MOST_ENTRIES} files and folders"),
        "keep what can be made again outside it",
    )
}
