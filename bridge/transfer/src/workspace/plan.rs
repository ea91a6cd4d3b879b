//! Works out what a sync must change, from the folder, the workspace and the record.

use std::collections::BTreeSet;
use std::path::Path;

use super::listing::{Listing, State, split, steps, to_path};
use super::record::{Changes, Record};
use super::report::Plan;
use super::source::Source;
use super::stored;
use super::tree::Tree;
use super::walk::ignored_part;
use crate::entry::Meta;
use crate::error::{Error, Result};
use crate::gitignore::{Ignores, Rules};
use crate::trail::as_bytes;

/// A folder on this machine, as a sync found it.
pub(super) struct Local {
    pub tree: Tree,
    pub rules: Rules,
    pub listing: Listing,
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
        let rules = Source::find(&mut tree, &mut |tree, path, stat| {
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
        })?;
        Ok(Self { tree, rules, listing: entries.into_iter().collect(), touched, read_at })
    }

    /// What must change in a workspace that has `found`.
    pub fn changes(&mut self, found: &Listing, record: &Record) -> Result<Changes> {
        let mut changes = Changes::new();
        let mut extra = Vec::new();
        let mut theirs = found.iter().peekable();
        for (path, state) in &self.listing {
            extra.extend(std::iter::from_fn(|| theirs.next_if(|(other, _)| *other < path)));
            if theirs.next_if(|(other, _)| *other == path).is_none_or(|(_, other)| other != state) {
                changes.insert(path.clone(), Some(state.clone()));
            }
        }
        let mut ignores = Ignores::nested(&self.rules);
        for (path, state) in extra.into_iter().chain(theirs) {
            let is_replaced = |step| self.listing.get(step).is_some_and(State::is_leaf);
            // What either side ignores stays.
            if record.sent.contains_key(path)
                || steps(split(path).0).any(is_replaced)
                || ignored_part(&mut self.tree, &mut ignores, path, state.is_folder())?.is_none()
            {
                changes.insert(path.clone(), None);
            }
        }
        Ok(changes)
    }
}

/// What a sync of `folder` to a new sandbox would do.
pub fn plan_for_empty(folder: &Path) -> Result<Plan> {
    let found = Listing::new();
    let record = Record::default();
    let changes = Local::read(folder, &record, &|| false)?.changes(&found, &record)?;
    Ok(describe(&changes, &found, &record))
}

pub(super) fn describe(changes: &Changes, found: &Listing, record: &Record) -> Plan {
    let mut plan = Plan::default();
    for (path, wanted) in changes {
        let there = found.get(path).filter(|state| state.is_leaf());
        let is_wanted = wanted.as_ref().is_some_and(State::is_leaf);
        match (there, is_wanted) {
            (None, false) => {}
            (None, true) => plan.added.push(to_path(path)),
            (Some(_), true) => plan.updated.push(to_path(path)),
            (Some(_), false) => plan.deleted.push(to_path(path)),
        }
        let was_pulled = record.pulled.get(&record.folder).is_some_and(|it| it.contains_key(path));
        let is_reverted = was_pulled && is_wanted && wanted.as_ref() == record.sent.get(path);
        let is_lost = is_reverted && there.is_some() || !record.has_seen(path, there);
        if (there.is_some() || is_wanted) && is_lost {
            plan.unpulled.push(to_path(path));
        }
    }
    plan
}
