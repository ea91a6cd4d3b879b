//! Makes the workspace a copy of what git lists in a folder, and records what was sent.

use std::collections::BTreeSet;
use std::path::Path;

use super::client::Client;
use super::contents::Appender;
use super::fetched::Fetched;
use super::handle::{Workspace, survey_visible, total_size};
use super::journal::Journal;
use super::listing::{Changes, Listing, State, is_within_any};
use super::plan::Local;
use super::record::{Record, set};
use super::report::{Plan, Unpulled};
use super::sparing::Spared;
use crate::content::{Span, is_large};
use crate::error::{Error, Result};
use crate::links::ForeignLinks;
use crate::mapping::Meter;
use crate::trail::as_bytes;

/// With this many entries, both ends read their trees at once. A smaller tree is read so fast that
/// the whole survey had better go in one message.
const LARGE_TREE: usize = 1000;

/// What becomes of the sandbox's own changes.
#[derive(Clone, Copy, PartialEq)]
enum Manner {
    Overwrite,
    Merge,
}

impl Workspace<'_> {
    /// What [`sync`](Self::sync) would do. It changes nothing.
    pub fn plan(&self, folder: &Path) -> Result<Plan> {
        let (_lock, mut record) = self.open_record()?;
        let mut local = self.read_local(folder, &record)?;
        self.talk(|client| {
            let found =
                survey_visible(client, &mut record, &local.rules, local.listing.keys(), false)?;
            let changes = local.changes(&found, &record)?;
            Ok(local.describe(&changes, &found, &record))
        })
    }

    /// Makes the workspace a copy of `folder`, apart from `.git` and what git ignores. `warn` hears
    /// of work that was never pulled, before that is overwritten.
    pub fn sync(&self, folder: &Path, warn: &mut dyn FnMut(Unpulled)) -> Result<Plan> {
        self.send_all(folder, Manner::Overwrite, warn)
    }

    /// Sends what has changed in `folder`, and leaves the sandbox's own changes. If the two clash, it
    /// fails and changes nothing. With nothing sent before, it is a [`sync`](Self::sync).
    pub fn merge(&self, folder: &Path, warn: &mut dyn FnMut(Unpulled)) -> Result<Plan> {
        self.send_all(folder, Manner::Merge, warn)
    }

    /// A merge of edits to these files, for which neither end reads its tree. None if that can't be done.
    pub(super) fn merge_files(
        &self,
        folder: &Path,
        files: &BTreeSet<Vec<u8>>,
    ) -> Result<Option<Plan>> {
        let (_lock, mut record) = self.open_present_record()?;
        if !record.pending.is_empty()
            || record.pulled.get(&record.folder).is_some_and(|it| !it.is_empty())
        {
            return Ok(None);
        }
        let local = Local::read_only(folder, &record, files)?;
        let Some(mut local) = local.filter(|it| as_bytes(&it.tree.root) == record.folder) else {
            return Ok(None);
        };
        let plan = self.review(|client| {
            client.survey_nothing()?;
            let mut found = record.sent.clone();
            files.iter().for_each(|path| drop(found.remove(path)));
            found.extend(client.look(files)?);
            self.send(client, (&mut record, &found), &mut local, Manner::Merge, &mut |_| {})
        });
        self.note_sent(record, Some(local), plan).map(Some)
    }

    fn send_all(
        &self,
        folder: &Path,
        manner: Manner,
        warn: &mut dyn FnMut(Unpulled),
    ) -> Result<Plan> {
        let (_lock, mut record) = match manner {
            Manner::Merge => self.open_present_record()?,
            Manner::Overwrite => self.open_record()?,
        };
        let manner = if record.folder.is_empty() { Manner::Overwrite } else { manner };
        let is_small = record.sent.len() < LARGE_TREE;
        let mut local = is_small.then(|| self.read_local(folder, &record)).transpose()?;
        let plan = self.talk(|client| {
            let local = match &mut local {
                Some(local) => local,
                unread => {
                    client.look_ahead(&record.rules, &record.hidden)?;
                    unread.insert(self.read_local(folder, &record)?)
                }
            };
            let is_as_sent = local.touched.is_empty() && local.listing == record.sent;
            let found = survey_visible(
                client,
                &mut record,
                &local.rules,
                local.listing.keys(),
                is_as_sent,
            )?;
            self.send(client, (&mut record, &found), local, manner, warn)
        });
        self.note_sent(record, local, plan)
    }

    /// Changes a workspace that has `found`.
    fn send(
        &self,
        client: &mut Client,
        (record, found): (&mut Record, &Listing),
        local: &mut Local,
        manner: Manner,
        warn: &mut dyn FnMut(Unpulled),
    ) -> Result<Plan> {
        let mut changes = local.changes(found, record)?;
        let mut spared = Spared::default();
        if manner == Manner::Merge {
            spared = self.spare(client, (record, found), local, &mut changes)?;
        }
        let mut plan = local.describe(&changes, found, record);
        if manner == Manner::Merge {
            // A merge overwrites only what was pulled, even if the folder has since dropped it.
            plan.superseded.append(&mut plan.unpulled);
            plan.merged = spared.merged();
            plan.spared = spared.all();
        }
        plan.saved_in = self.save_overwritten(client, record, &plan, found)?;
        if !plan.unpulled.is_empty() {
            warn(Unpulled { paths: plan.unpulled.clone(), saved_in: plan.saved_in.clone() });
        }
        if record.folder != as_bytes(&local.tree.root) {
            record.pulled.clear();
            record.merged.clear();
            record.journal = Journal::default();
            record.folder = as_bytes(&local.tree.root).into();
        }
        if manner == Manner::Overwrite {
            // The workspace will no longer stand on those commits.
            record.fetched = Fetched::default();
        }
        record.rules = local.rules.clone();
        record.ignore_files = local.ignore_files.clone();
        record.pending = changes;
        if !record.pending.is_empty() {
            record.save(self.place)?;
        }
        let mut apply =
            |kept: Option<&mut Appender>| self.apply(client, local, &record.pending, found, kept);
        match self.keeps_contents {
            true => record.contents.append(self.place, |kept| apply(Some(kept)))??,
            false => apply(None)?,
        }
        spared.put_merged(client).map(|()| plan)
    }

    fn note_sent(
        &self,
        mut record: Record,
        local: Option<Local>,
        plan: Result<Plan>,
    ) -> Result<Plan> {
        if plan.is_err() && !record.pending.is_empty() {
            // Some files may have landed, and a diff needs what was kept of them.
            let _ = record.save(self.place);
        }
        let plan = plan?;
        let mut local = local.ok_or_else(Error::stopped)?;

        let is_synced = |path: &Vec<u8>| {
            let is_known = local.listing.contains_key(path)
                || record.sent.contains_key(path)
                || record.pending.contains_key(path);
            is_known && !is_within_any(path, &local.unreadable)
        };
        record.merged.retain(|path, _| !is_synced(path));
        record.pulled.values_mut().for_each(|pulled| pulled.retain(|path, _| !is_synced(path)));
        record.hidden.retain(|path| local.listing.contains_key(path));
        record.synced_at = local.read_at;
        let kept = self.renew_contents(&mut record, &mut local);
        record.pending.clear();
        record.journal.note(local.read_at, &record.sent, &local.listing);
        record.sent = local.listing;
        record.save(self.place).and(kept).map(|()| plan)
    }

    fn read_local(&self, folder: &Path, record: &Record) -> Result<Local> {
        ForeignLinks::load(self.state)?.check_source(folder)?;
        Local::read(folder, record, &|| self.sandbox.is_stopped())
    }

    /// Starts the kept contents afresh, if most of them are old versions.
    fn renew_contents(&self, record: &mut Record, local: &mut Local) -> Result<()> {
        if record.contents.clear_if_stale(self.place, &local.listing) && self.keeps_contents {
            let add = |kept: &mut Appender| kept.add(&mut local.tree, local.listing.iter());
            record.contents.append(self.place, add)??;
        }
        Ok(())
    }

    /// Sends the changes, and corrects the listing where a file changed since it was read.
    fn apply(
        &self,
        client: &mut Client,
        local: &mut Local,
        changes: &Changes,
        found: &Listing,
        mut kept: Option<&mut Appender>,
    ) -> Result<()> {
        // Times are kept only where nothing can have been built from other content. Elsewhere a
        // file that changes must look newer than all that is there, whatever its time is here.
        let keeps_time = found.is_empty() && !client.has_hidden;
        let has_content = |path: &[u8], state: &State| {
            state.content().is_some_and(|(_, hash)| hash != 0)
                && found.get(path).and_then(State::content) == state.content()
        };
        let puts = || changes.iter().filter_map(|(path, state)| Some((&path[..], state.as_ref()?)));
        let lacking = puts().filter(|(path, state)| !has_content(path, state));
        if let Some(kept) = &mut kept {
            let is_there = |(path, state): &(&Vec<u8>, &State)| {
                !changes.contains_key(*path) || has_content(path, state)
            };
            kept.add(&mut local.tree, local.listing.iter().filter(is_there))?;
        }
        let has_basis =
            |path: &[u8]| client.has_partials || found.get(path).and_then(State::content).is_some();
        let large = lacking.clone().filter(|(path, it)| is_large(it.size()) && has_basis(path));
        let large = large.map(|(path, _)| path.into()).collect();
        client.ask_for_bases(&large)?;
        let report = &mut |step| self.sandbox.progress(step);
        let meter = &mut Meter::start(total_size(lacking.map(|(_, state)| state)), report);
        for (path, _) in changes.iter().rev().filter(|(_, state)| state.is_none()) {
            client.remove(path)?;
        }
        for (path, state) in puts() {
            match *state {
                State::File { mode, .. } if has_content(path, state) => client.touch(path, mode)?,
                _ => {
                    let mut put = |keep: &mut dyn FnMut(Span)| {
                        client.put(&mut local.tree, (path, state), keeps_time, &mut |span| {
                            keep(span);
                            meter.add_bytes(span.length());
                        })
                    };
                    let sent = match &mut kept {
                        Some(kept) => kept.add_while(state, put)?,
                        None => put(&mut |_| {})?,
                    };
                    if sent.as_ref() == Some(state) {
                        continue;
                    }
                    set(&mut local.listing, path, sent);
                    if let Some(kept) = &mut kept {
                        kept.add(&mut local.tree, local.listing.get_key_value(path).into_iter())?;
                    }
                }
            }
        }
        for path in local.touched.iter().filter(|path| !changes.contains_key(*path)) {
            if let Some(&State::File { mode, .. }) = local.listing.get(path) {
                client.touch(path, mode)?;
            }
        }
        Ok(())
    }
}
