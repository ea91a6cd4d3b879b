//! What a pull takes only if it is named: what the rules that were sent ignore, and new folders
//! that a tool can build again. Nothing that the sandbox writes into a `.gitignore` counts.

use std::collections::BTreeSet;

use super::listing::{read_paths, split, write_paths};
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
    pub fn new(rules: Rules, files: IgnoreFiles, sent_folders: BTreeSet<Vec<u8>>) -> Self {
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

    pub fn write(&self, output: &mut Output) -> Result<()> {
        output.map(&self.rules, Repository::write)?;
        write_ignore_files(&self.files, output)?;
        write_paths(output, &self.sent_folders)
    }

    pub fn read(input: &mut Input) -> Result<Self> {
        Ok(Self::new(read_rules(input)?, read_ignore_files(input)?, read_paths(input)?))
    }
}
