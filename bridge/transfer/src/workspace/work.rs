//! Which of a sandbox's files are work: those that a pull would take, and those that git there would list.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::client::Client;
use super::found::Found;
use super::handle::{Workspace, survey_visible, unreadable};
use super::listing::{Listing, State, is_within_any, split, unreadable_in};
use super::omissions::Omissions;
use super::record::Record;
use super::selection::Selection;
use crate::error::Result;
use crate::gitignore::{IgnoreFiles, Rules};
use crate::trail::as_bytes;

/// What is work, where git's ignore rules don't settle that. Paths are from the workspace.
pub struct WorkRules {
    /// Nothing of these names is, at any depth.
    pub names: &'static [&'static str],
    /// Nor is anything in these.
    pub mounted: Vec<PathBuf>,
    /// These are, whatever else would leave them out.
    pub tracked: Vec<PathBuf>,
}

impl Workspace<'_> {
    /// Gives `then` the files and links that are work, in a conversation in which it can fetch them.
    pub(super) fn with_work<T>(
        &self,
        record: &mut Record,
        work: &WorkRules,
        mut then: impl FnMut(&mut Client, &mut Record, Listing) -> Result<T>,
    ) -> Result<T> {
        let rules = &with_exceptions(&record.rules, work);
        let tracked = &BTreeSet::from_iter(work.tracked.iter().map(|it| as_bytes(it).to_vec()));
        if record.folder.is_empty() {
            return self.review(|client| {
                let found = leaves(by_own_rules(client, record, rules, tracked)?)?;
                then(client, record, found)
            });
        }
        let done = self.review(|client| {
            let found = by_sent_rules(client, record, rules, tracked)?;
            let has_same_rules = ignore_files(&found).eq(ignore_files(&record.sent));
            has_same_rules.then(|| then(client, record, leaves(found)?)).transpose()
        })?;
        if let Some(value) = done {
            return Ok(value);
        }
        // The sandbox may have stopped ignoring something.
        let listed = self.review(|client| by_own_rules(client, record, rules, tracked))?;
        let listed = &listed.into_keys().collect();
        self.review(|client| {
            let found = leaves(by_sent_rules(client, record, rules, listed)?)?;
            then(client, record, found)
        })
    }
}

fn with_exceptions(rules: &Rules, work: &WorkRules) -> Rules {
    let mut lines = work.names.join("\n").into_bytes();
    for path in &work.mounted {
        lines.extend(b"\n/");
        for &byte in as_bytes(path) {
            lines.extend(br"\*?[ ".contains(&byte).then_some(b'\\'));
            lines.push(byte);
        }
    }
    let mut rules = rules.clone();
    rules.entry(Vec::new()).or_default().also_ignore(lines);
    rules
}

fn by_sent_rules(
    client: &mut Client,
    record: &mut Record,
    rules: &Rules,
    more: &BTreeSet<Vec<u8>>,
) -> Result<Listing> {
    let omissions = Omissions::beside(rules, &record.ignore_files, record.sent.iter());
    let folder = record.folder.clone();
    let all = Selection::all();
    let Found { mut listing, unreadable, .. } =
        Found::survey(client, record, &all, omissions, &folder)?;
    let missing = more.iter().filter(|path| !listing.contains_key(*path));
    listing.append(&mut client.look(&missing.cloned().collect())?);
    listing.extend(unreadable.into_iter().map(|path| (path, State::Unreadable)));
    Ok(listing)
}

fn by_own_rules(
    client: &mut Client,
    record: &mut Record,
    rules: &Rules,
    tracked: &BTreeSet<Vec<u8>>,
) -> Result<Listing> {
    let mut found = survey_visible(client, record, rules, tracked, tracked.is_empty())?;
    let built = Omissions::beside(&Rules::new(), &IgnoreFiles::new(), record.sent.iter());
    let built = built.around(found.keys(), &found);
    found.retain(|path, _| tracked.contains(path) || !is_within_any(path, &built));
    Ok(found)
}

fn ignore_files(listing: &Listing) -> impl Iterator<Item = (&Vec<u8>, &State)> {
    listing.iter().filter(|(path, _)| split(path).1 == b".gitignore")
}

/// Fails if anything can't be read, since that may hold any work.
fn leaves(mut found: Listing) -> Result<Listing> {
    if let Some(path) = unreadable_in(&found).first() {
        return Err(unreadable(path));
    }
    found.retain(|_, state| state.is_leaf());
    Ok(found)
}
