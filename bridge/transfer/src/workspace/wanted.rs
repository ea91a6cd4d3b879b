//! The files that the host is about to fetch, and what it has here to build them from.

use std::path::Path;

use super::listing::{Listing, State};
use super::tree::Tree;
use crate::content::{Bases, is_large};
use crate::error::Result;
use crate::format::Format;
use crate::trail::key_of;

pub(crate) struct Wanted {
    pub files: Listing,
    /// The folder that has the old versions.
    pub home: Tree,
    pub bases: Bases,
}

impl Wanted {
    /// Offers chunks for the files that are large. An old version is offered only if it is as in
    /// `known`, so that the sandbox is told nothing of what it has never had.
    pub fn new(files: Listing, home: &Path, known: &Listing, format: Format) -> Result<Self> {
        let mut home = Tree::open_indexed(home)?;
        let mut bases = Bases::at(&home.root);
        for (path, _) in
            files.iter().filter(|(_, it)| format == Format::Parts && is_large(it.size()))
        {
            let is_known = match known.get(path).and_then(State::content) {
                Some(known) => home.state(path)?.and_then(|it| it.content()) == Some(known),
                None => false,
            };
            bases.offer(key_of(path), is_known.then(|| home.old_version(path)).flatten());
        }
        Ok(Self { files, home, bases })
    }
}
