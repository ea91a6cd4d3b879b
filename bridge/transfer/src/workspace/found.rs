//! What a sandbox has of a selection, less all that a pull must leave alone.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::rc::Rc;

use super::client::Client;
use super::listing::{Listing, State, is_within_any, steps, to_path, unreadable_in};
use super::omissions::Omissions;
use super::record::Record;
use super::request::Scope;
use super::selection::Selection;
use crate::error::Result;
use crate::stream::version;

type Paths = BTreeSet<Vec<u8>>;

pub(super) struct Found<'a> {
    pub listing: Listing,
    pub gits: Paths,
    pub unreadable: Paths,
    /// The omissions that were not named.
    pub left_out: Paths,
    selection: &'a Selection,
    omissions: Rc<Omissions>,
    /// The omissions that the sandbox has, named or not.
    omitted: Paths,
}

impl<'a> Found<'a> {
    /// `folder` is the one on this machine with which the sandbox is likely to agree.
    pub fn survey(
        client: &mut Client,
        record: &mut Record,
        selection: &'a Selection,
        omissions: Omissions,
        folder: &[u8],
    ) -> Result<Self> {
        let is_covered = |path: &[u8]| is_asked_for(selection, path);
        let omissions = Rc::new(omissions);
        let scope = Scope::Selected {
            selection: selection.clone(),
            followed: followed(selection, &record.sent),
            omissions: (client.version == version::REVIEW).then(|| omissions.clone()),
        };
        let mut listing = client.survey(scope, record.base(folder, is_covered), false)?;
        let mut omitted: Paths =
            listing.extract_if(.., |_, it| *it == State::LeftOut).map(|it| it.0).collect();
        // What was sent is never an omission.
        let sent = record.sent.keys().chain(record.pending.keys());
        let hidden = sent.filter(|path| is_within_any(path, &omitted) && is_covered(path));
        listing.append(&mut client.look(&hidden.cloned().collect())?);

        let mut unreadable = unreadable_in(&listing);
        unreadable.retain(|path| selection.selects(path) || selection.leads_into(path));
        listing.retain(|path, _| selection.selects(path) && !is_within_any(path, &unreadable));
        let gits =
            listing.keys().filter_map(|it| selection.unnamed_git(it)).map(Vec::from).collect();
        listing.retain(|path, _| is_covered(path));
        record.settle(&listing, |path| is_covered(path) && !is_within_any(path, &unreadable));

        // The sandbox is not trusted to have left out what it should.
        let unsent =
            listing.keys().chain(&unreadable).filter(|path| !record.sent.contains_key(*path));
        omitted.append(&mut omissions.around(unsent, &listing));
        let mut left_out = omitted.clone();
        left_out.retain(|path| {
            is_covered(path)
                && !record.sent.contains_key(path)
                && !selection.naming(path).selects(path)
        });
        let is_kept = |path: &Vec<u8>| {
            let part = steps(path).find(|step| omitted.contains(*step));
            let is_named = |named: Selection| named.selects(path) || named.leads_into(path);
            record.sent.contains_key(path) || part.is_none_or(|it| is_named(selection.naming(it)))
        };
        listing.retain(|path, _| is_kept(path));
        unreadable.retain(is_kept);
        Ok(Self { listing, gits, unreadable, left_out, selection, omissions, omitted })
    }

    /// The omission that a path which was not sent is, or is in.
    pub fn omission_of<'p>(&self, path: &'p [u8], is_folder: bool) -> Option<&'p [u8]> {
        steps(path).find(|step| {
            self.omitted.contains(*step)
                || self.omissions.has(step, is_folder || *step != path, &mut &Listing::new())
        })
    }

    /// Whether the lack of a path in the listing means that the sandbox lacks it.
    pub fn covers(&self, path: &[u8], state: &State, is_sent: bool) -> bool {
        let is_named = |part| self.selection.naming(part).selects(path);
        is_asked_for(self.selection, path)
            && !is_within_any(path, &self.unreadable)
            && (is_sent || self.omission_of(path, state.is_folder()).is_none_or(is_named))
    }

    /// The paths and globs that match nothing here, and none of `others`.
    pub fn unmatched(&self, others: &Listing) -> Vec<PathBuf> {
        let patterns = self.selection.patterns.iter().filter(|pattern| !pattern.text.is_empty());
        let unmatched = patterns.filter(|pattern| {
            let listed = self.listing.keys().chain(others.keys());
            let mut all = listed.chain(&self.gits).chain(&self.left_out).chain(&self.unreadable);
            !all.any(|path| pattern.selects(path))
                && !is_within_any(&pattern.text, &self.unreadable)
        });
        unmatched.map(|pattern| to_path(&pattern.text)).collect()
    }
}

/// The links to follow on the way to the selection: as for `cp`, those that a pattern spells out,
/// unless a sync sent them as links or they are part of another pattern.
fn followed(selection: &Selection, sent: &Listing) -> Paths {
    let mut followed = BTreeSet::new();
    for pattern in &selection.patterns {
        let stays_link = |step: &&[u8]| {
            matches!(sent.get(*step), Some(State::Link(_)))
                || selection.patterns.iter().any(|it| it.text != *step && it.selects(step))
        };
        let way = steps(pattern.fixed()).take_while(|step| !stays_link(step));
        followed.extend(way.map(Vec::from));
    }
    followed
}

/// A `.git` is asked for only by name.
fn is_asked_for(selection: &Selection, path: &[u8]) -> bool {
    selection.selects(path) && selection.unnamed_git(path).is_none()
}
