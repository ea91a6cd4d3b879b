//! How one sandbox's workspace differs from another's, laid out for a person to review.

use std::collections::BTreeSet;
use std::path::Path;

use super::client::Client;
use super::found::Found;
use super::handle::Workspace;
use super::listing::{Listing, has_git, is_within_any, outermost};
use super::record::Record;
use super::report::Pulled;
use super::selection::Selection;
use crate::error::Result;

impl Workspace<'_> {
    /// Writes the files and links that differ below `scratch`: this one's in `old`, and the
    /// other's in `new`. The report has only what was left out.
    pub fn compare(
        &self,
        other: &Workspace,
        scratch: &Path,
        selection: &Selection,
    ) -> Result<Pulled> {
        // One at a time, since the two may be the same, and a workspace has one turn.
        let ours = self.review(|client| Ok(self.survey(client, selection)?.1))?;
        let (theirs, differing) = other.review(|client| {
            let (record, theirs) = other.survey(client, selection)?;
            let differing = differing(&ours, &theirs);
            other.write_files(client, &record, only(&theirs, &differing), &scratch.join("new"))?;
            Ok((theirs, differing))
        })?;
        self.review(|client| {
            let (record, now) = self.survey(client, selection)?;
            self.write_files(client, &record, only(&now, &differing), &scratch.join("old"))
        })?;
        let unmatched = theirs.unmatched(&Listing::new());
        let mut unmatched_in_both = ours.unmatched(&Listing::new());
        unmatched_in_both.retain(|pattern| unmatched.contains(pattern));
        Ok(Pulled {
            ignored_left_out: outermost(&(&ours.left_out | &theirs.left_out)),
            unreadable: outermost(&(&ours.unreadable | &theirs.unreadable)),
            unmatched: unmatched_in_both,
            ..Pulled::default()
        })
    }

    fn survey<'s>(
        &self,
        client: &mut Client,
        selection: &'s Selection,
    ) -> Result<(Record, Found<'s>)> {
        let mut record = Record::load(self.place)?;
        let folder = record.folder.clone();
        let omissions = record.omissions();
        let found = Found::survey(client, &mut record, selection, omissions, &folder)?;
        Ok((record, found))
    }
}

fn differing(one: &Found, other: &Found) -> BTreeSet<Vec<u8>> {
    let is_unknown = |found: &Found, path: &Vec<u8>| {
        let is_skipped =
            is_within_any(path, &found.left_out) || is_within_any(path, &found.unreadable);
        is_skipped && !found.listing.contains_key(path)
    };
    let paths = one.listing.keys().chain(other.listing.keys());
    let known =
        paths.filter(|path| !has_git(path) && !is_unknown(one, path) && !is_unknown(other, path));
    known.filter(|path| one.listing.get(*path) != other.listing.get(*path)).cloned().collect()
}

fn only(found: &Found, paths: &BTreeSet<Vec<u8>>) -> Listing {
    let entries = paths.iter().filter_map(|path| found.listing.get_key_value(path));
    entries.map(|(path, state)| (path.clone(), state.clone())).collect()
}
