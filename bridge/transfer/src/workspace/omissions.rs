//! What is no work: what the rules that were sent ignore, and new folders that a tool can build
//! again. A pull takes it only if it is named, and a sync leaves it. An ending saves it only if it
//! is tracked, or if the sandbox has stopped ignoring it. No rule of the sandbox's adds to it.

use std::collections::BTreeSet;

use super::built::{Paths, is_built};
use super::listing::{Listing, State, is_within_any, read_paths, steps, write_paths};
use crate::error::Result;
use crate::gitignore::{
    IgnoreFiles, Ignores, Repository, Rules, read_ignore_files, read_rules, write_ignore_files,
};
use crate::stream::{Input, Output};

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

    /// Whether it is one, whatever the folders above it are.
    pub fn has(&self, path: &[u8], is_folder: bool, paths: &mut impl Paths) -> bool {
        let mut is_a_tools = || self.ignores.hides_itself(path) || is_built(path, paths);
        self.ignores.matches(path, is_folder)
            || is_folder && !self.sent_folders.contains(path) && is_a_tools()
    }

    /// The outermost one that each of the `paths` is or is in, among the entries of `listing`.
    pub fn around<'a>(
        &self,
        paths: impl Iterator<Item = &'a Vec<u8>>,
        mut listing: &Listing,
    ) -> BTreeSet<Vec<u8>> {
        let mut found = BTreeSet::new();
        for path in paths {
            let is_folder =
                listing.get(path).is_none_or(|it| it.is_folder() || *it == State::Unreadable);
            let is_one = |step: &&[u8]| self.has(step, is_folder || step != path, &mut listing);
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
