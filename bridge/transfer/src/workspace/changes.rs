//! What the sandbox has changed since the last sync, laid out for a person to review.

use std::collections::BTreeSet;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};

use super::contents::copy_hashed;
use super::handle::{Workspace, create_in, link_in, survey_visible};
use super::listing::{Listing, State, has_git, to_path};
use super::record::Record;
use super::tree::Tree;
use crate::error::{Error, Result};
use crate::folder;
use crate::trail::as_path;

impl Workspace<'_> {
    /// Writes each changed file and link twice below `scratch`: in `old` as it was sent, and in
    /// `new` as it is now. It gives their paths. New files that git ignores are no change.
    pub fn changes(&self, scratch: &Path) -> Result<Vec<PathBuf>> {
        let (_lock, mut record) = self.open_record()?;
        if record.folder.is_empty() {
            return Err(Error::new(
                "nothing has been synced to this sandbox from here, so there is nothing to compare",
                "send a folder first, with `host-harness run --lease LEASE --sync DIR -- true`",
            ));
        }
        let mut old = Tree::create(&scratch.join("old"))?;
        let rules = record.rules.clone();
        let changed = self.talk(|client| {
            let mut found = survey_visible(client, &mut record, &rules, &Listing::new(), true)?;
            found.retain(|_, state| state.is_leaf());
            let sent = record.sent.iter().filter(|(_, state)| state.is_leaf());
            let paths = sent.map(|(path, _)| path).chain(found.keys());
            let changed: BTreeSet<_> = paths
                .filter(|path| record.sent.get(*path) != found.get(*path))
                .filter(|path| !has_git(path))
                .cloned()
                .collect();
            found.retain(|path, _| changed.contains(path));
            // An earlier attempt may have left files.
            Tree::open(scratch)?.remove_all(b"new")?;
            let mut new = Tree::create(&scratch.join("new"))?;
            let saved = self.save_copies(client, &record, &found, &mut new)?;
            match found.keys().find(|path| !saved.contains_key(*path)) {
                None => Ok(changed),
                Some(path) => Err(Error::new(
                    format_args!("{} can't be read in the sandbox", as_path(path).display()),
                    "check its mode there, and try again when nothing is deleting files",
                )),
            }
        })?;
        for path in &changed {
            match record.sent.get(path) {
                Some(State::Link(text)) => link_in(&mut old, path, text)?,
                Some(&State::File { mode, size, hash }) => {
                    self.restore(&record, &mut old, path, mode, (size, hash))?
                }
                _ => {}
            }
        }
        Ok(changed.iter().map(|path| to_path(path)).collect())
    }

    /// Writes a file as it was sent: from the kept contents, or else from the synced folder.
    fn restore(
        &self,
        record: &Record,
        old: &mut Tree,
        path: &[u8],
        mode: u32,
        content: (u64, u128),
    ) -> Result<()> {
        let mut file = create_in(old, path)?;
        let original = || Tree::open(as_path(&record.folder)).ok()?.old_version(path);
        let kept = record.contents.open(self.place, content.1);
        for source in kept.into_iter().chain(std::iter::once_with(original).flatten()) {
            let copied = file.rewind().and_then(|()| copy_hashed(source.take(content.0), &file));
            if old.check("write", path, copied)? == content {
                return old.check("write", path, rustix::fs::fchmod(file, folder::mode(mode)));
            }
        }
        Err(Error::new(
            format_args!(
                "{} has changed on both sides, and what was sent is not kept: it is over 100 MiB, was being written, or its sync was killed",
                as_path(path).display()
            ),
            "use `--pull`, which puts the sandbox's version beside yours",
        ))
    }
}
