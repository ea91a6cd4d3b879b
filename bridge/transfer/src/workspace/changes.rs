//! What the sandbox has changed since the last sync, laid out for a person to review.

use std::collections::BTreeSet;
use std::io::{self, Cursor, Read, Seek};
use std::iter::once_with;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use super::client::Client;
use super::handle::{Workspace, link_in, survey_visible};
use super::listing::{Listing, State, has_git, split, to_path};
use super::record::Record;
use super::tree::Tree;
use crate::error::{Error, Result};
use crate::folder;
use crate::gitignore::git;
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
            let mut found = survey_visible(client, &mut record, &rules, [], true)?;
            found.retain(|_, state| state.is_leaf());
            let sent = record.sent.iter().filter(|(_, state)| state.is_leaf());
            let paths = sent.map(|(path, _)| path).chain(found.keys());
            let changed: BTreeSet<_> = paths
                .filter(|path| record.sent.get(*path) != found.get(*path))
                .filter(|path| !has_git(path))
                .cloned()
                .collect();
            self.write_new(client, &record, found, &changed, scratch)?;
            Ok(changed)
        })?;
        for path in &changed {
            if !self.write_old(&record, &mut old, path, record.sent.get(path))? {
                return Err(Error::new(
                    format_args!(
                        "{} has changed on both sides, and what was sent is not kept: it is over 100 MiB, was being written, or was sent for one command alone",
                        as_path(path).display()
                    ),
                    "use `--pull`, which puts the sandbox's version beside yours",
                ));
            }
        }
        Ok(changed.iter().map(|path| to_path(path)).collect())
    }

    /// Writes what the sandbox has at the `changed` paths into `scratch/new`.
    pub(super) fn write_new(
        &self,
        client: &mut Client,
        record: &Record,
        mut found: Listing,
        changed: &BTreeSet<Vec<u8>>,
        scratch: &Path,
    ) -> Result<()> {
        found.retain(|path, _| changed.contains(path));
        // An earlier attempt may have left files.
        Tree::open(scratch)?.remove_all(b"new")?;
        let mut new = Tree::create(&scratch.join("new"))?;
        match self.save_copies(client, record, &found, &mut new)? {
            None => Ok(()),
            Some(path) => Err(Error::new(
                format_args!("{} can't be read in the sandbox", as_path(&path).display()),
                "check its mode there, and try again when nothing is deleting files",
            )),
        }
    }

    /// Writes `path` as it was in `state`, from the kept contents, the synced folder or its git.
    /// False if none has that content.
    pub(super) fn write_old(
        &self,
        record: &Record,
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
        let kept = record.contents.open(self.place, hash);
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
}
