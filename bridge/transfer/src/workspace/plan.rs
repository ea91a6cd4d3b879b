//! Works out what a sync must change, from the folder, the workspace and the record.

use std::collections::BTreeSet;
use std::path::Path;

use rustix::fs::Stat;

use super::listing::{
    Changes, Listing, State, is_within_any, outermost, split, steps, to_path, unreadable_in,
};
use super::omissions::Omissions;
use super::record::Record;
use super::report::Plan;
use super::source::Source;
use super::stored;
use super::tree::Tree;
use super::versions::has_copy;
use crate::entry::Meta;
use crate::error::{Error, Result};
use crate::gitignore::{IgnoreFiles, Rules};
use crate::trail::as_bytes;

/// A folder on this machine, as a sync found it.
pub(super) struct Local {
    pub tree: Tree,
    pub rules: Rules,
    pub ignore_files: IgnoreFiles,
    pub listing: Listing,
    /// What can't be read here, or in the sandbox. The listing has it as it was last sent.
    pub unreadable: BTreeSet<Vec<u8>>,
    /// The files that were modified since the last sync, whether or not they differ.
    pub touched: BTreeSet<Vec<u8>>,
    pub read_at: u64,
}

impl Local {
    pub fn read(folder: &Path, record: &Record, is_stopped: &dyn Fn() -> bool) -> Result<Self> {
        let mut tree = Tree::open_indexed(folder)?;
        let read_at = stored::now();
        let mut entries = Vec::new();
        let mut touched = BTreeSet::new();
        let pulled = record.pulled.get(as_bytes(&tree.root));
        let visit = &mut |tree: &mut Tree, path: Vec<u8>, stat: &Stat| {
            if is_stopped() {
                return Err(Error::stopped());
            }
            let state = tree.state_of(&path, stat)?;
            if state.content().is_some()
                && record.folder == as_bytes(&tree.root)
                && (record.synced_at..read_at).contains(&Meta::of(stat).nanoseconds_since_1970())
                && pulled.is_none_or(|pulled| !pulled.contains_key(&path))
            {
                touched.insert(path.clone());
            }
            entries.extend((state != State::Other).then_some((path, state)));
            Ok(())
        };
        let Source { rules, ignore_files, unreachable, .. } = Source::find(&mut tree, visit)?;
        let listing = entries.into_iter().collect();
        let unreadable = &unreadable_in(&listing) | &unreachable;
        Ok(Self { tree, rules, ignore_files, listing, unreadable, touched, read_at })
    }

    /// The folder as it was sent, but for these files. None unless each was sent as a file, and is one.
    pub fn read_only(
        folder: &Path,
        record: &Record,
        files: &BTreeSet<Vec<u8>>,
    ) -> Result<Option<Self>> {
        let mut tree = Tree::open(folder)?;
        let read_at = stored::now();
        let is_file = |state: &State| state.content().is_some() && !state.is_unreadable();
        let mut listing = record.sent.clone();
        for path in files {
            match (listing.get_mut(path), tree.state(path)?) {
                (Some(sent), Some(state)) if is_file(sent) && is_file(&state) => *sent = state,
                _ => return Ok(None),
            }
        }
        Ok(Some(Self {
            tree,
            rules: record.rules.clone(),
            ignore_files: record.ignore_files.clone(),
            listing,
            unreadable: BTreeSet::new(),
            touched: files.clone(),
            read_at,
        }))
    }

    /// Takes what can't be read on either side for unchanged.
    fn skip_unreadable(&mut self, found: &Listing, record: &Record) {
        for path in unreadable_in(found) {
            // A file here would take the place of the whole folder that holds it.
            let is_replaced = |step: &&[u8]| self.listing.get(*step).is_some_and(State::is_leaf);
            let outer = steps(&path).find(is_replaced).unwrap_or(&path);
            self.unreadable.insert(outer.into());
        }
        if !self.unreadable.is_empty() {
            let is_skipped = |path: &Vec<u8>| is_within_any(path, &self.unreadable);
            self.listing.retain(|path, _| !is_skipped(path));
            self.touched.retain(|path| !is_skipped(path));
            let sent = record.sent.iter().filter(|_| record.folder == as_bytes(&self.tree.root));
            let kept = sent.filter(|(path, _)| is_skipped(path));
            self.listing.extend(kept.map(|(path, state)| (path.clone(), state.clone())));
        }
    }

    /// What must change in a workspace that has `found`.
    pub fn changes(&mut self, found: &Listing, record: &Record) -> Result<Changes> {
        self.skip_unreadable(found, record);
        let mut changes = Changes::new();
        let mut extra = Vec::new();
        let mut theirs = found.iter().peekable();
        for (path, state) in &self.listing {
            extra.extend(std::iter::from_fn(|| theirs.next_if(|(other, _)| *other < path)));
            if theirs.next_if(|(other, _)| *other == path).is_none_or(|(_, other)| other != state) {
                changes.insert(path.clone(), Some(state.clone()));
            }
        }
        let extra = Vec::from_iter(extra.into_iter().chain(theirs).map(|(path, _)| path));
        let omitted = self.omitted_among(&extra, found, record);
        for path in extra {
            let is_replaced = |step| self.listing.get(step).is_some_and(State::is_leaf);
            // What either side ignores stays.
            if record.sent.contains_key(path)
                || steps(split(path).0).any(is_replaced)
                || !is_within_any(path, &omitted)
            {
                changes.insert(path.clone(), None);
            }
        }
        changes.retain(|path, _| !is_within_any(path, &self.unreadable));
        Ok(changes)
    }

    fn omitted_among(
        &self,
        paths: &[&Vec<u8>],
        found: &Listing,
        record: &Record,
    ) -> BTreeSet<Vec<u8>> {
        if paths.is_empty() {
            return BTreeSet::new();
        }
        let sent = self.listing.iter().chain(&record.sent);
        Omissions::beside(&self.rules, &self.ignore_files, sent)
            .around(paths.iter().copied(), found)
    }

    pub fn describe(&mut self, changes: &Changes, found: &Listing, record: &Record) -> Plan {
        let mut plan = Plan { unreadable: outermost(&self.unreadable), ..Plan::default() };
        let given = record.pulled.get(as_bytes(&self.tree.root));
        for (path, wanted) in changes {
            let there = found.get(path).filter(|state| state.is_leaf());
            let is_wanted = wanted.as_ref().is_some_and(State::is_leaf);
            match (there, is_wanted) {
                (None, false) => continue,
                (None, true) => plan.added.push(to_path(path)),
                (Some(_), true) => plan.updated.push(to_path(path)),
                (Some(_), false) => plan.deleted.push(to_path(path)),
            }
            let was_pulled = given.is_some_and(|it| it.contains_key(path));
            let is_reverted = was_pulled && is_wanted && wanted.as_ref() == record.sent.get(path);
            let own = there.filter(|state| record.sent.get(path) != Some(state));
            if is_reverted && there.is_some() || !record.has_seen(path, there) {
                plan.unpulled.push(to_path(path));
            } else if let Some(state) = own.filter(|_| was_pulled)
                && !has_copy(&mut self.tree, path, state, record.merged.get(path))
            {
                plan.superseded.push(to_path(path));
            }
        }
        plan
    }
}

/// What a sync of `folder` to a new sandbox would do.
pub fn plan_for_empty(folder: &Path) -> Result<Plan> {
    let found = Listing::new();
    let record = Record::default();
    let mut local = Local::read(folder, &record, &|| false)?;
    let changes = local.changes(&found, &record)?;
    Ok(local.describe(&changes, &found, &record))
}
