//! Saving the files of which a sandbox has the only copy, before it ends.

use std::collections::BTreeSet;
use std::path::Path;

use super::client::Client;
use super::handle::{Workspace, total_size};
use super::listing::{Changes, Listing, State, has_git};
use super::overwritten::MOST_BYTES;
use super::record::{COPIED_ELSEWHERE, Record};
use super::selection::Selection;
use super::tree::Tree;
use super::versions::{has_copy, write_old};
use super::walk::list_selected;
use super::work::WorkRules;
use crate::error::{Error, Result};
use crate::trail::{as_bytes, as_path};

#[derive(Default)]
pub struct Rescued {
    /// How many were added, changed or deleted.
    pub files: usize,
    /// How many of those were there before, with content that is no longer known.
    pub without_base: usize,
}

impl Workspace<'_> {
    /// Writes each change that was never pulled below `scratch`, in `old` as it was and in `new` as
    /// it is. A file whose earlier content is not known is not in `old`. `trusts_copy` says
    /// whether what was [noted](Self::note_copied) as copied still has its copy.
    pub fn rescue(&self, scratch: &Path, rules: &WorkRules, trusts_copy: bool) -> Result<Rescued> {
        let (_lock, mut record) = self.open_present_record()?;
        record.pulled.retain(|folder, _| trusts_copy || folder != COPIED_ELSEWHERE);
        let mut old = Tree::create(&scratch.join("old"))?;
        let unpulled = self.with_work(&mut record, rules, |client, record, mut found| {
            forget_changed_pulls(record, &found);
            let mut unpulled: BTreeSet<_> = (record.sent.keys().chain(found.keys()))
                .filter(|path| !has_git(path) && !record.has_seen(path, found.get(*path)))
                .filter(|path| !record.is_copied_elsewhere(path, found.get(*path)))
                .cloned()
                .collect();
            unpulled.append(&mut taken_back(client, record, &found)?);
            if total_size(unpulled.iter().filter_map(|path| found.get(path))) > MOST_BYTES {
                let problem = format_args!("over {} MiB were never pulled", MOST_BYTES >> 20);
                return Err(Error::new(problem, "pull what you need"));
            }
            found.retain(|path, _| unpulled.contains(path));
            self.write_files(client, record, found, &scratch.join("new"))?;
            Ok(unpulled)
        })?;
        let base = record.base(&record.folder, |path| unpulled.contains(path));
        let copied = record.pulled.get(COPIED_ELSEWHERE);
        let mut folder = Tree::open(as_path(&record.folder)).ok();
        let mut without_base = 0;
        for path in &unpulled {
            let sent = record.sent.get(path);
            // What was pulled may have been discarded.
            let is_as_sent = folder
                .as_mut()
                .is_some_and(|it| it.state(path).is_ok_and(|it| it.as_ref() == sent));
            let is_known = match if is_as_sent { sent } else { base.get(path) } {
                None => copied.is_none_or(|it| !it.contains_key(path)),
                state => {
                    write_old(&record, self.place, &mut old, path, state)?
                        || (sent != state && write_old(&record, self.place, &mut old, path, sent)?)
                }
            };
            without_base += usize::from(!is_known);
        }
        Ok(Rescued { files: unpulled.len(), without_base })
    }

    /// Starts a record which says that what a rescue wrote in `copies/old` was sent from `synced`,
    /// unless there is one.
    pub(crate) fn take_as_sent(&self, copies: &Path, synced: &Path) -> Result<()> {
        let (_lock, mut record) = self.open_record()?;
        if !record.folder.is_empty() {
            return Ok(());
        }
        // All that was saved is work, so no folder of it may be taken for a tool's.
        list_selected(
            &mut Tree::open(&copies.join("new"))?,
            &Selection::all(),
            None,
            b"",
            &mut record.sent,
        )?;
        record.sent.retain(|_, state| state.is_folder());
        let old = &mut Tree::open(&copies.join("old"))?;
        list_selected(old, &Selection::all(), None, b"", &mut record.sent)?;
        record.contents.append(self.place, |kept| kept.add(old, record.sent.iter()))??;
        record.folder = as_bytes(synced).into();
        record.save(self.place)
    }

    /// Notes that the files, as they are now, have a copy elsewhere, and so need no rescue.
    pub fn note_copied(&self, rules: &WorkRules) -> Result<()> {
        let (_lock, mut record) = self.open_record()?;
        let found = self.with_work(&mut record, rules, |_, _, found| Ok(found))?;
        let mut copied: Changes = record.sent.keys().map(|path| (path.clone(), None)).collect();
        copied.extend(found.into_iter().map(|(path, state)| (path, Some(state))));
        record.pulled.insert(COPIED_ELSEWHERE.into(), copied);
        record.save(self.place)
    }
}

/// A file that was pulled may since have been edited or replaced, and is then no copy of what was
/// `found`. One that a pull deleted may have been put back.
fn forget_changed_pulls(record: &mut Record, found: &Listing) {
    for (folder, given) in record.pulled.iter_mut().filter(|it| it.0 != COPIED_ELSEWHERE) {
        let Ok(mut tree) = Tree::open(as_path(folder)) else { continue };
        given.retain(|path, state| {
            match found.get(path).filter(|it| Some(*it) == state.as_ref()) {
                Some(state) => has_copy(&mut tree, path, state, record.merged.get(path)),
                None if state.is_some() => true,
                None => tree.state(path).is_ok_and(|now| now.as_ref() != record.sent.get(path)),
            }
        });
    }
}

/// The changes that the synced folder has from a pull, and that the sandbox has since taken back.
fn taken_back(client: &mut Client, record: &Record, found: &Listing) -> Result<BTreeSet<Vec<u8>>> {
    let given = record.pulled.get(&record.folder).filter(|_| !record.folder.is_empty());
    let Some((given, mut tree)) = given.zip(Tree::open(as_path(&record.folder)).ok()) else {
        return Ok(BTreeSet::new());
    };
    let omissions = record.omissions();
    let is_taken_back = |(path, state): &(&Vec<u8>, &Option<State>)| {
        let now = found.get(*path);
        let pulled = state.as_ref().filter(|it| it.is_leaf());
        let is_result = || !omissions.around([*path].into_iter(), found).is_empty();
        now != pulled
            && now == record.sent.get(*path).filter(|it| it.is_leaf())
            && (now.is_some() || !is_result())
            && !has_git(path)
            && !record.is_copied_elsewhere(path, now)
            && tree.state(path).is_ok_and(|here| here == **state)
    };
    let mut paths: BTreeSet<_> =
        given.iter().filter(is_taken_back).map(|it| it.0.clone()).collect();
    // One that is missing from `found` may only have been left out.
    let missing = paths.iter().filter(|path| !found.contains_key(*path)).cloned().collect();
    let left_out = client.look(&missing)?;
    paths.retain(|path| !left_out.get(path).is_some_and(State::is_leaf));
    Ok(paths)
}
