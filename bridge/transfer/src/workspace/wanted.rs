//! The files that the host is about to fetch, and what it has here to build them from.

use std::collections::BTreeSet;
use std::path::Path;

use super::listing::{Listing, State};
use super::tree::Tree;
use crate::content::{Bases, is_large};
use crate::error::Result;
use crate::trail::key_of;

pub(crate) struct Wanted {
    pub paths: BTreeSet<Vec<u8>>,
    /// The folder that has the old versions.
    pub home: Tree,
    pub bases: Bases,
}

impl Wanted {
    pub fn new(paths: BTreeSet<Vec<u8>>, home: &Path) -> Result<Self> {
        let home = Tree::open_indexed(home)?;
        Ok(Self { paths, bases: Bases::at(&home.root), home })
    }

    /// Offers chunks for the files that are large in `theirs`. An old version is offered only if it
    /// is as in `known`, so that the sandbox is told nothing of what it has never had.
    pub fn offer(&mut self, theirs: &Listing, known: &Listing) -> Result<()> {
        let is_worth_it = |path: &&Vec<u8>| theirs.get(*path).is_some_and(|it| is_large(it.size()));
        for path in self.paths.iter().filter(is_worth_it) {
            let is_known = match known.get(path).and_then(State::content) {
                Some(known) => self.home.state(path)?.and_then(|it| it.content()) == Some(known),
                None => false,
            };
            self.bases.offer(key_of(path), is_known.then(|| self.home.old_version(path)).flatten());
        }
        Ok(())
    }
}
