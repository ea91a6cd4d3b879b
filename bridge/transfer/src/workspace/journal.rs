//! What each sync changed in the record, so that an undo can take the record back with the files.

use std::collections::VecDeque;
use std::time::Duration;

use super::listing::{Changes, Listing, MAX_ENTRIES, read_changes, write_changes};
use crate::error::Result;
use crate::stream::{Input, Output};

/// Beyond this many paths in all, the oldest syncs are forgotten.
const MOST_PATHS: usize = 20_000;

/// Times are in nanoseconds since 1970.
#[derive(Default)]
pub(crate) struct Journal {
    /// It has every change since this time; with none, it is not kept yet.
    since: Option<u64>,
    /// When each change began, and what its paths had been sent as before. Oldest first.
    entries: VecDeque<(u64, Changes)>,
}

impl Journal {
    /// For a change that can't be told path by path.
    pub fn start_anew(&mut self, at: u64) {
        *self = Self { since: Some(at), entries: VecDeque::new() };
    }

    pub fn note(&mut self, at: u64, before: &Listing, after: &Listing) {
        if self.since.is_none() || before.is_empty() {
            return self.start_anew(at);
        } else if before == after {
            return;
        }
        let changed = before.iter().filter(|(path, state)| after.get(*path) != Some(state));
        let added = after.keys().filter(|path| !before.contains_key(*path));
        let changed = changed.map(|(path, state)| (path.clone(), Some(state.clone())));
        self.entries.push_back((at, changed.chain(added.map(|it| (it.clone(), None))).collect()));
        let mut paths: usize = self.entries.iter().map(|(_, changes)| changes.len()).sum();
        while paths > MOST_PATHS
            && let Some((at, changes)) = self.entries.pop_front()
        {
            paths -= changes.len();
            self.since = self.since.max(Some(at));
        }
    }

    /// What was sent at this time, for the paths that have changed since; none if that is not known.
    pub fn at(&self, time: Duration) -> Option<Changes> {
        self.since.filter(|since| Duration::from_nanos(*since) < time)?;
        let later = self.entries.iter().rev().filter(|(at, _)| Duration::from_nanos(*at) >= time);
        let mut earlier = Changes::new();
        later.for_each(|(_, changes)| earlier.extend(changes.clone()));
        Some(earlier)
    }

    pub fn write(&self, output: &mut Output) -> Result<()> {
        output.list(self.since, Output::number)?;
        output.list(&self.entries, |output, (at, changes)| {
            output.number(*at).and_then(|()| write_changes(changes, output))
        })
    }

    pub fn read(input: &mut Input) -> Result<Self> {
        let since = input.list(1, Input::number)?.pop();
        let entries = input.list(MAX_ENTRIES, |it| Ok((it.number()?, read_changes(it)?)))?;
        Ok(Self { since, entries: entries.into() })
    }
}
