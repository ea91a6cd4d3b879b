//! Putting a step in place: in a sandbox, or in a folder here that then stands in for one.
//!
//! A step may be older than the last sync. What that sync sent is then no base for it: a pull would
//! take the older version for the sandbox's work, and undo the user's own. So an undo takes the record
//! back too, or where that is not known, leaves such a file with no base.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use super::entry::Entry;
use super::plan::{Plan, Restored};
use super::recorded::{Logs, Point, Recorded, replay};
use super::restore::restore;
use crate::error::{Error, Result};
use crate::folder::{self, OWNER_ALL};
use crate::sandbox::OnThread;
use crate::trail::as_bytes;
use crate::workspace::Workspace;
use crate::workspace::listing::{
    Changes, PERMISSIONS, State, is_within_any, split, steps, to_path,
};
use crate::workspace::record::{Record, set};
use crate::workspace::stored;
use crate::workspace::tree::{Tree, is_folder};
use crate::workspace::versions::write_old;

/// What came before a step.
#[derive(Clone, Debug, Default)]
pub struct Past {
    /// The ends of the chains before its own.
    pub chains: Vec<Point>,
    /// It has the effect of any sync that began before this time, in milliseconds since 1970.
    pub syncs_until: u64,
}

impl Recorded {
    /// Writes it into a new folder on this machine, with no set-id bit and no closed folder.
    pub fn lay_out(&self, logs: &dyn Logs, folder: &Path) -> Result<()> {
        let mut plan = Plan::new(&Self::default(), self);
        for entry in plan.changes.values_mut().flatten() {
            match entry {
                Entry::Folder { mode } => *mode = *mode & PERMISSIONS | OWNER_ALL,
                Entry::File { mode, .. } => *mode &= PERMISSIONS,
                _ => {}
            }
        }
        folder::make_private(folder)?;
        let scratch = folder.parent().unwrap_or(folder);
        let here = &OnThread(restore);
        plan.send((logs, self.point.chain), scratch, here, folder)
    }

    /// What had been sent by its time, where that differs from now; none if the record can't say.
    fn sent_by_then(&self, record: &Record, past: &Past) -> Option<Changes> {
        let has = |path: &[u8], state: Option<&State>| match (self.entries.get(path), state) {
            (Some(Entry::Folder { .. }), Some(state)) => state.is_folder(),
            (Some(entry), Some(state)) => entry.is(state),
            (entry, state) => entry.is_none() && state.is_none(),
        };
        let mut earlier = record.journal.at(Duration::from_millis(past.syncs_until))?;
        let unknown = self.unknown();
        earlier
            .retain(|path, _| !has(path, record.sent.get(path)) && !is_within_any(path, &unknown));
        Some(earlier)
    }

    /// The files and links that a later sync sent: those that neither it nor any step before it had.
    fn never_had(
        &self,
        record: &Record,
        logs: &dyn Logs,
        past: &Past,
    ) -> Result<BTreeSet<Vec<u8>>> {
        let Record { sent, synced_at, .. } = record;
        if Duration::from_nanos(*synced_at) < Duration::from_millis(past.syncs_until) {
            return Ok(BTreeSet::new());
        }
        let unknown = self.unknown();
        let lacking = sent.iter().filter(|(path, state)| {
            state.is_leaf()
                && !self.entries.get(*path).is_some_and(|entry| entry.is(state))
                && !is_within_any(path, &unknown)
        });
        let mut lacking = BTreeSet::from_iter(lacking.map(|(path, _)| path.clone()));
        for point in [&self.point].into_iter().chain(past.chains.iter().rev()) {
            if !lacking.is_empty() {
                replay(logs, *point, |path, entry| {
                    if entry.zip(sent.get(&path)).is_some_and(|(entry, state)| entry.is(state)) {
                        lacking.remove(&path);
                    }
                })?;
            }
        }
        Ok(lacking)
    }
}

impl Workspace<'_> {
    /// Turns the workspace, which is as `present`, into `wanted`. The sandbox must answer with
    /// [`restore`].
    pub fn restore(
        &self,
        present: &Recorded,
        wanted: &Recorded,
        logs: &dyn Logs,
        past: &Past,
    ) -> Result<Restored> {
        let (_lock, mut record) = self.open_record()?;
        let plan = Plan::new(present, wanted);
        let before = record.sent.clone();
        let mut without_base = match wanted.sent_by_then(&record, past) {
            Some(earlier) => {
                earlier.into_iter().for_each(|(path, state)| set(&mut record.sent, &path, state));
                BTreeSet::new()
            }
            None => wanted.never_had(&record, logs, past)?,
        };
        // What can't be restored was not deleted by anyone's choice, so no pull may pass that on.
        let lost = plan.report.not_restored.iter().map(|path| as_bytes(path).into()).collect();
        without_base.extend(record.sent.keys().filter(|it| is_within_any(it, &lost)).cloned());
        // This comes first, since a restore that is cut short has changed some files.
        if !record.folder.is_empty() {
            record.sent.retain(|path, _| !without_base.contains(path));
            record.journal.note(stored::now(), &before, &record.sent);
            // Nor may a pull take back what was in a file along with the sandbox's change to it.
            let Record { pulled, merged, sent, .. } = &mut record;
            let is_as_before = |path: &Vec<u8>| before.get(path) == sent.get(path);
            pulled.values_mut().for_each(|given| given.retain(|path, _| is_as_before(path)));
            merged.retain(|path, _| is_as_before(path));
            if Duration::from_nanos(record.fetched.at) >= Duration::from_millis(past.syncs_until) {
                record.fetched = Default::default();
            }
            record.save(self.place)?;
        }
        plan.send((logs, wanted.point.chain), self.place, self.sandbox, self.root)?;
        Ok(plan.report)
    }

    /// Writes a step into a new folder, from which it can be pulled with this record. Where the step
    /// knows nothing of what was sent, the folder has that as it was sent.
    pub fn lay_out(
        &self,
        step: &Recorded,
        logs: &dyn Logs,
        past: &Past,
        folder: &Path,
    ) -> Result<()> {
        let (_lock, record) = self.open_record()?;
        step.lay_out(logs, folder)?;
        let tree = &mut Tree::open(folder)?;
        let unknown = step.unknown();
        let newer = step.never_had(&record, logs, past)?;
        let is_wanted = |path: &Vec<u8>| newer.contains(path) || is_within_any(path, &unknown);
        for (path, state) in record.sent.iter().filter(|(path, _)| is_wanted(path)) {
            for above in steps(split(path).0) {
                if tree.stat(above)?.is_some_and(|stat| !is_folder(&stat)) {
                    tree.remove_all(above)?;
                }
            }
            tree.remove_all(path)?;
            if state.is_folder() {
                tree.make_holder(path)?;
                tree.make_folder(path, None)?;
            } else if !write_old(&record, self.place, tree, path, Some(state))? {
                return Err(Error::new(
                    format_args!("the history lacks {} as it was sent", to_path(path).display()),
                    "make a sandbox of that step with `host-harness lease fork LEASE --at ID`, and copy from that",
                ));
            }
        }
        Ok(())
    }
}
