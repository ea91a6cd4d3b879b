//! Saving the files of which a sandbox has the only copy, before it ends.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::client::Client;
use super::handle::{Workspace, survey_visible, total_size};
use super::listing::{Listing, has_git};
use super::record::{COPIED_ELSEWHERE, Record};
use super::tree::Tree;
use crate::error::{Error, Result};
use crate::trail::as_bytes;

/// Beyond this, work is better left in a sleeper than copied unasked.
const MOST_BYTES: u64 = 256 << 20;

/// What a workspace has that is no work of its own, besides what git ignores.
pub struct NotWork {
    /// Names, at any depth.
    pub names: &'static [&'static str],
    /// Paths from the workspace.
    pub paths: Vec<PathBuf>,
}

impl Workspace<'_> {
    /// As [`changes`](Self::changes), for those that were never pulled, and even if nothing was
    /// synced. A file whose earlier content is not known is not in `old`. It gives their number.
    pub fn rescue(&self, scratch: &Path, not_work: &NotWork) -> Result<usize> {
        let (_lock, mut record) = self.open_record()?;
        let mut old = Tree::create(&scratch.join("old"))?;
        let unpulled = self.talk(|client| {
            let found = survey_work(client, &mut record, not_work)?;
            let copied = record.pulled.get(COPIED_ELSEWHERE);
            let unpulled: BTreeSet<_> = (record.sent.keys().chain(found.keys()))
                .filter(|path| !has_git(path) && !record.has_seen(path, found.get(*path)))
                .filter(|path| {
                    copied.and_then(|it| it.get(*path)) != Some(&found.get(*path).cloned())
                })
                .cloned()
                .collect();
            if total_size(unpulled.iter().filter_map(|path| found.get(path))) > MOST_BYTES {
                let problem = format_args!("over {} MiB were never pulled", MOST_BYTES >> 20);
                return Err(Error::new(problem, "pull what you need"));
            }
            self.write_new(client, &record, found, &unpulled, scratch)?;
            Ok(unpulled)
        })?;
        let base = record.base(&record.folder, |path| unpulled.contains(path));
        for path in unpulled.iter().filter(|_| !record.folder.is_empty()) {
            self.write_old(&record, &mut old, path, base.get(path))?;
        }
        Ok(unpulled.len())
    }

    /// Notes that the files, as they are now, have a copy elsewhere, and so need no rescue.
    pub fn note_copied(&self, not_work: &NotWork) -> Result<()> {
        let (_lock, mut record) = self.open_record()?;
        let found = self.talk(|client| survey_work(client, &mut record, not_work))?;
        let copied = found.into_iter().map(|(path, state)| (path, Some(state)));
        record.pulled.insert(COPIED_ELSEWHERE.into(), copied.collect());
        record.save(self.place)
    }
}

/// The files and links that git would list.
fn survey_work(client: &mut Client, record: &mut Record, not_work: &NotWork) -> Result<Listing> {
    let mut lines = not_work.names.join("\n").into_bytes();
    for path in &not_work.paths {
        lines.extend(b"\n/");
        for &byte in as_bytes(path) {
            lines.extend(br"\*?[ ".contains(&byte).then_some(b'\\'));
            lines.push(byte);
        }
    }
    let mut rules = record.rules.clone();
    rules.entry(Vec::new()).or_default().also_ignore(lines);
    let mut found = survey_visible(client, record, &rules, &Listing::new(), true)?;
    found.retain(|_, state| state.is_leaf());
    Ok(found)
}
