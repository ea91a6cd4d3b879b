//! Saving the files of which a sandbox has the only copy, before it ends.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::client::Client;
use super::found::Found;
use super::handle::{Workspace, survey_visible, total_size, unreadable};
use super::listing::{Listing, has_git, is_within_any, unreadable_in};
use super::omissions::Omissions;
use super::overwritten::MOST_BYTES;
use super::record::{COPIED_ELSEWHERE, Changes, Record};
use super::selection::Selection;
use super::tree::Tree;
use super::versions::{has_copy, write_old};
use super::walk::list_selected;
use crate::error::{Error, Result};
use crate::trail::{as_bytes, as_path};

/// What is work, where git's ignore rules don't settle that. Paths are from the workspace.
pub struct WorkRules {
    /// Nothing of these names is, at any depth.
    pub names: &'static [&'static str],
    /// Nor is anything in these.
    pub mounted: Vec<PathBuf>,
    /// These are, whatever else would leave them out.
    pub tracked: Vec<PathBuf>,
}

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
        let (_lock, mut record) = self.open_record()?;
        record.pulled.retain(|folder, _| trusts_copy || folder != COPIED_ELSEWHERE);
        let mut old = Tree::create(&scratch.join("old"))?;
        let unpulled = self.review(|client| {
            let mut found = survey_work(client, &mut record, rules)?;
            forget_changed_pulls(&mut record, &found);
            let unpulled: BTreeSet<_> = (record.sent.keys().chain(found.keys()))
                .filter(|path| !has_git(path) && !record.has_seen(path, found.get(*path)))
                .filter(|path| !record.is_copied_elsewhere(path, found.get(*path)))
                .cloned()
                .collect();
            if total_size(unpulled.iter().filter_map(|path| found.get(path))) > MOST_BYTES {
                let problem = format_args!("over {} MiB were never pulled", MOST_BYTES >> 20);
                return Err(Error::new(problem, "pull what you need"));
            }
            found.retain(|path, _| unpulled.contains(path));
            self.write_files(client, &record, found, &scratch.join("new"))?;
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

    /// Starts a record which says that the files in `old` were sent from `synced`, unless there is one.
    pub(crate) fn take_as_sent(&self, old: &Path, synced: &Path) -> Result<()> {
        let (_lock, mut record) = self.open_record()?;
        if !record.folder.is_empty() {
            return Ok(());
        }
        let old = &mut Tree::open(old)?;
        list_selected(old, &Selection::all(), None, b"", &mut record.sent)?;
        record.contents.append(self.place, |kept| kept.add(old, record.sent.iter()))??;
        record.folder = as_bytes(synced).into();
        record.save(self.place)
    }

    /// Notes that the files, as they are now, have a copy elsewhere, and so need no rescue.
    pub fn note_copied(&self, rules: &WorkRules) -> Result<()> {
        let (_lock, mut record) = self.open_record()?;
        let found = self.review(|client| survey_work(client, &mut record, rules))?;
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

/// The files and links that are work. With no sync, there are only the sandbox's own rules to go by.
fn survey_work(client: &mut Client, record: &mut Record, work: &WorkRules) -> Result<Listing> {
    let mut lines = work.names.join("\n").into_bytes();
    for path in &work.mounted {
        lines.extend(b"\n/");
        for &byte in as_bytes(path) {
            lines.extend(br"\*?[ ".contains(&byte).then_some(b'\\'));
            lines.push(byte);
        }
    }
    let mut rules = record.rules.clone();
    rules.entry(Vec::new()).or_default().also_ignore(lines);
    let omissions = Omissions::beside(&rules, &record.ignore_files, record.sent.iter());
    let tracked = BTreeSet::from_iter(work.tracked.iter().map(|path| as_bytes(path).to_vec()));
    let (mut found, mut closed) = if record.folder.is_empty() {
        let mut found = survey_visible(client, record, &rules, &tracked, tracked.is_empty())?;
        let omitted = omissions.around(found.keys(), &found);
        found.retain(|path, _| tracked.contains(path) || !is_within_any(path, &omitted));
        (found, BTreeSet::new())
    } else {
        let folder = record.folder.clone();
        let all = Selection::all();
        let Found { mut listing, unreadable, .. } =
            Found::survey(client, record, &all, omissions, &folder)?;
        listing.append(&mut client.look(&tracked)?);
        (listing, unreadable)
    };
    // It may hold anything.
    closed.append(&mut unreadable_in(&found));
    if let Some(path) = closed.first() {
        return Err(unreadable(path));
    }
    found.retain(|_, state| state.is_leaf());
    Ok(found)
}
