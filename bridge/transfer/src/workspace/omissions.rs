//! What is no work: what the rules that were sent ignore, and new folders that a tool can build
//! again. A pull takes it only if it is named, and a sync leaves it. An ending saves it only if it
//! is tracked, or if the sandbox has stopped ignoring it. No rule of the sandbox's adds to it.

use std::collections::BTreeSet;

use super::listing::{Listing, State, is_within_any, read_paths, split, steps, write_paths};
use crate::error::Result;
use crate::gitignore::{
    IgnoreFiles, Ignores, Repository, Rules, read_ignore_files, read_rules, write_ignore_files,
};
use crate::stream::{Input, Output};
use crate::trail::join;

const PACKAGES: &[u8] = b"node_modules";
/// What marks a Python environment and a cache. Most ignore themselves, so projects don't list them.
const MARKS: [&[u8]; 2] = [b"pyvenv.cfg", b"CACHEDIR.TAG"];

pub(crate) struct Omissions {
    rules: Rules,
    files: IgnoreFiles,
    /// No mark makes one of these a tool's.
    sent_folders: BTreeSet<Vec<u8>>,
    ignores: Ignores,
}

impl Omissions {
    /// `sent` has what came from this machine, or is about to.
    pub fn beside<'a>(
        rules: &Rules,
        files: &IgnoreFiles,
        sent: impl Iterator<Item = (&'a Vec<u8>, &'a State)>,
    ) -> Self {
        let folders = sent.filter(|(_, state)| state.is_folder()).map(|(path, _)| path.clone());
        Self::new(rules.clone(), files.clone(), folders.collect())
    }

    fn new(rules: Rules, files: IgnoreFiles, sent_folders: BTreeSet<Vec<u8>>) -> Self {
        Self { ignores: Ignores::as_they_were(&rules, &files), rules, files, sent_folders }
    }

    /// Whether it is one, whatever the folders above it are. `exists` says whether a path exists.
    pub fn has(&self, path: &[u8], is_folder: bool, mut exists: impl FnMut(&[u8]) -> bool) -> bool {
        let mut is_built = || {
            split(path).1 == PACKAGES
                || self.ignores.hides_itself(path)
                || MARKS.iter().any(|mark| exists(&join(path, mark)))
        };
        self.ignores.matches(path, is_folder)
            || is_folder && !self.sent_folders.contains(path) && is_built()
    }

    /// The outermost one that each of the `paths` is or is in, among the entries of `listing`.
    pub fn around<'a>(
        &self,
        paths: impl Iterator<Item = &'a Vec<u8>>,
        listing: &Listing,
    ) -> BTreeSet<Vec<u8>> {
        let mut found = BTreeSet::new();
        for path in paths {
            let is_folder =
                listing.get(path).is_none_or(|it| it.is_folder() || *it == State::Unreadable);
            let exists = |mark: &[u8]| listing.contains_key(mark);
            let is_one = |step: &&[u8]| self.has(step, is_folder || step != path, exists);
            if !is_within_any(path, &found) {
                found.extend(steps(path).find(is_one).map(Vec::from));
            }
        }
        found
    }

    pub fn write(&self, output: &mut Output) -> Result<()> {
        output.map(&self.rules, Repository::write)?;
        write_ignore_files(&self.files, output)?;
        write_paths(output, &self.sent_folders)
    }

    pub fn read(input: &mut Input) -> Result<Self> {
        Ok(Self::new(read_rules(input)?, read_ignore_files(input)?, read_paths(input)?))
    }
}
