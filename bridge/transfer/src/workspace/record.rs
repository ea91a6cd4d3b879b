//! What this machine sent to one sandbox, and what it has pulled from it since. It is kept here,
//! because the sandbox could forge whatever it held.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::contents::Contents;
use super::fetched::Fetched;
use super::journal::Journal;
use super::listing::{
    Changes, Listing, MAX_ENTRIES, State, read_changes, read_map, read_paths, write_changes,
    write_paths,
};
use super::omissions::Omissions;
use super::stored;
use super::tree::Tree;
use super::walk::Visible;
use crate::error::Result;
use crate::gitignore::{
    IgnoreFiles, Repository, Rules, read_ignore_files, read_rules, write_ignore_files,
};
use crate::stream::Input;
use crate::trail::{MAX_PATH, as_path};

pub(super) const FILE: &str = "record";
const FORMAT: u64 = 3;
/// In place of a folder that was pulled into: a snapshot, or a recovery, which a sync knows nothing of.
pub(crate) const COPIED_ELSEWHERE: &[u8] = b"";

#[derive(Default)]
pub(crate) struct Record {
    /// The real path of the folder that was last synced; empty if none was.
    pub folder: Vec<u8>,
    /// When that sync began.
    pub synced_at: u64,
    pub rules: Rules,
    pub ignore_files: IgnoreFiles,
    pub sent: Listing,
    /// The sent paths that the sandbox takes for ignored.
    pub hidden: BTreeSet<Vec<u8>>,
    /// What a sync that did not finish may have done.
    pub pending: Changes,
    /// For each folder that was pulled into, the sandbox's states that it has been given.
    pub pulled: BTreeMap<Vec<u8>, Changes>,
    /// What a pull wrote in the synced folder where it merged the lines of the state that it gave.
    pub merged: Listing,
    pub contents: Contents,
    pub journal: Journal,
    pub fetched: Fetched,
}

impl Record {
    /// What `folder` and the sandbox last had in common, among the paths that `covers` accepts.
    pub fn base(&self, folder: &[u8], covers: impl Fn(&[u8]) -> bool) -> Listing {
        let sent = self.sent.iter().filter(|(path, _)| self.folder == folder && covers(path));
        let mut base = sent.map(|(path, state)| (path.clone(), state.clone())).collect();
        for (path, state) in self.pulled.get(folder).into_iter().flatten() {
            if covers(path) {
                set(&mut base, path, state.clone());
            }
        }
        base
    }

    pub fn omissions(&self) -> Omissions {
        Omissions::beside(&self.rules, &self.ignore_files, self.sent.iter())
    }

    /// Whether this file or link, or the lack of one, came from this machine or was brought to a
    /// place on it that is still there.
    pub fn has_seen(&self, path: &[u8], leaf: Option<&State>) -> bool {
        let is_same = |seen: Option<&State>| seen.filter(|it| it.is_leaf()) == leaf;
        let was_pulled = |(folder, changes): (&Vec<u8>, &Changes)| {
            let place = || as_path(folder).join(as_path(if leaf.is_some() { path } else { b"" }));
            folder != COPIED_ELSEWHERE
                && changes.get(path).is_some_and(|seen| is_same(seen.as_ref()))
                && place().symlink_metadata().is_ok()
        };
        is_same(self.sent.get(path)) || self.pulled.iter().any(was_pulled)
    }

    pub fn is_copied_elsewhere(&self, path: &[u8], leaf: Option<&State>) -> bool {
        let copied = self.pulled.get(COPIED_ELSEWHERE).and_then(|it| it.get(path));
        copied.is_some_and(|it| it.as_ref() == leaf)
    }

    /// Takes as sent whatever an unfinished sync turns out to have done. `found` is all that the
    /// sandbox has among the paths that `covers` accepts.
    pub fn settle(&mut self, found: &Listing, covers: impl Fn(&[u8]) -> bool) {
        let is_done = |path: &Vec<u8>, state: &mut Option<State>| {
            covers(path) && found.get(path) == state.as_ref()
        };
        for (path, state) in self.pending.extract_if(.., is_done) {
            self.pulled.values_mut().for_each(|changes| drop(changes.remove(&path)));
            self.merged.remove(&path);
            set(&mut self.sent, &path, state);
            self.journal.start_anew(stored::now());
        }
    }

    /// Reads no more than [`folder`](Self::folder).
    pub fn load_folder(place: &Path) -> Result<Vec<u8>> {
        stored::load(&place.join(FILE), FORMAT, |input, _| input.bytes(MAX_PATH))
    }

    pub fn load(place: &Path) -> Result<Self> {
        stored::load(&place.join(FILE), FORMAT, |input, format| {
            let pulled = |input: &mut Input| Ok((input.bytes(MAX_PATH)?, read_changes(input)?));
            let mut record = Self {
                folder: input.bytes(MAX_PATH)?,
                synced_at: input.number()?,
                rules: read_rules(input)?,
                sent: read_map(input, MAX_ENTRIES, State::read)?,
                hidden: read_paths(input)?,
                pending: read_changes(input)?,
                pulled: input.list(MAX_ENTRIES, pulled)?.into_iter().collect(),
                contents: Contents::read(input)?,
                ..Self::default()
            };
            if format == 1 {
                record.ignore_files = record.present_ignore_files().unwrap_or_default();
            } else {
                record.ignore_files = read_ignore_files(input)?;
                record.merged = read_map(input, MAX_ENTRIES, State::read)?;
            }
            if format >= 3 {
                record.journal = Journal::read(input)?;
                record.fetched = Fetched::read(input)?;
            }
            Ok(record)
        })
    }

    /// The first format did not keep them, and the folder's own are the nearest to what was sent.
    fn present_ignore_files(&self) -> Result<IgnoreFiles> {
        Ok(Visible::find(&mut Tree::open(as_path(&self.folder))?, &self.rules)?.ignore_files)
    }

    pub fn save(&self, place: &Path) -> Result<()> {
        stored::save(&place.join(FILE), FORMAT, |output| {
            output.bytes(&self.folder)?;
            output.number(self.synced_at)?;
            output.map(&self.rules, Repository::write)?;
            output.map(&self.sent, State::write)?;
            write_paths(output, &self.hidden)?;
            write_changes(&self.pending, output)?;
            output.map(&self.pulled, write_changes)?;
            self.contents.write(output)?;
            write_ignore_files(&self.ignore_files, output)?;
            output.map(&self.merged, State::write)?;
            self.journal.write(output)?;
            self.fetched.write(output)
        })
    }
}

pub(crate) fn set(listing: &mut Listing, path: &[u8], state: Option<State>) {
    match state {
        Some(state) => listing.insert(path.into(), state),
        None => listing.remove(path),
    };
}
