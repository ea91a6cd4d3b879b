//! The workspace at one step, as read back from the logs. Nothing in those is trusted.

use std::collections::BTreeSet;
use std::io;
use std::ops::Range;
use std::path::PathBuf;

use super::chunks::damaged;
use super::entry::{Entries, Entry, MOST_ENTRIES};
use crate::error::{Error, Result};
use crate::mapping::Limits;
use crate::stream::{Input, version};
use crate::trail::Allowance;
use crate::workspace::listing::{has_draft, has_git, is_within_any, read_path, steps, to_path};

/// The most that one request asks for.
pub(super) const READ_BYTES: u64 = 4 << 20;
/// The most memory that the paths, links and extents of a chain's listings may take.
const MOST_LISTED_BYTES: u64 = 1 << 30;

/// The logs of a lease's chains. Each read gives all that it asks for, which is at most 4 MiB.
pub trait Logs {
    fn listings(&self, chain: u64, range: Range<u64>) -> io::Result<Vec<u8>>;

    fn contents(&self, chain: u64, range: Range<u64>) -> io::Result<Vec<u8>>;
}

/// How long a chain's logs were at one step. Nothing beyond is read, so no later step can alter it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Point {
    pub chain: u64,
    pub listing_end: u64,
    pub content_end: u64,
}

/// The default one is an empty workspace.
#[derive(Clone, Default)]
pub struct Recorded {
    pub(super) point: Point,
    pub(super) entries: Entries,
}

impl Recorded {
    pub fn read(logs: &dyn Logs, point: Point) -> Result<Self> {
        let mut entries = Entries::new();
        replay(logs, point, |path, entry| match entry {
            Some(entry) => _ = entries.insert(path, entry),
            None => _ = entries.remove(&path),
        })?;
        let bytes = entries.values().map(Entry::size).fold(0, u64::saturating_add);
        Allowance::bytes(Limits::default().max_bytes).take(bytes)?;
        Allowance::entries(MOST_ENTRIES).take(entries.len() as u64)?;
        Ok(Self { point, entries })
    }

    pub fn has_files_of(&self, other: &Self) -> bool {
        self.entries == other.entries
    }

    /// The paths at which the two differ, in order.
    pub(super) fn differing<'a>(&'a self, other: &'a Self) -> BTreeSet<&'a Vec<u8>> {
        let changed = self.entries.iter().filter(|(path, it)| other.entries.get(*path) != Some(it));
        let added = other.entries.keys().filter(|path| !self.entries.contains_key(*path));
        changed.map(|(path, _)| path).chain(added).collect()
    }

    /// The paths of which, and below which, nothing is known.
    pub(super) fn unknown(&self) -> BTreeSet<Vec<u8>> {
        let unknown = self.entries.iter().filter(|(_, entry)| entry.is_unknown());
        unknown.map(|(path, _)| path.clone()).collect()
    }

    /// Both sides of a patch: the files and links that differ, outside any `.git`, and for which
    /// `is_wanted` holds. With them come the other paths that differ, which no patch can show.
    pub fn sides(
        before: &Self,
        after: &Self,
        is_wanted: impl Fn(&std::path::Path) -> bool,
    ) -> ([Self; 2], Vec<PathBuf>) {
        let unknown = &before.unknown() | &after.unknown();
        let mut sides = [before, after].map(|it| Self { point: it.point, ..Self::default() });
        let mut hidden = BTreeSet::new();
        for path in before.differing(after).into_iter().filter(|path| is_wanted(&to_path(path))) {
            if has_git(path) || is_within_any(path, &unknown) {
                hidden.extend(steps(path).find(|step| has_git(step) || unknown.contains(*step)));
                continue;
            }
            for (side, whole) in sides.iter_mut().zip([before, after]) {
                if whole.entries.get(path).is_some_and(Entry::is_leaf) {
                    let way = steps(path).filter_map(|step| whole.entries.get_key_value(step));
                    side.entries.extend(way.map(|(path, entry)| (path.clone(), entry.clone())));
                }
            }
        }
        (sides, hidden.into_iter().map(to_path).collect())
    }
}

/// Shows `visit` each change of each step of a chain, up to `point`.
pub(super) fn replay(
    logs: &dyn Logs,
    point: Point,
    mut visit: impl FnMut(Vec<u8>, Option<Entry>),
) -> Result<()> {
    let mut listings = Vec::new();
    for start in (0..point.listing_end).step_by(READ_BYTES as usize) {
        let range = start..point.listing_end.min(start + READ_BYTES);
        listings.append(&mut logs.listings(point.chain, range).map_err(Error::stream)?);
    }
    let room = &mut Allowance::bytes(MOST_LISTED_BYTES);
    let mut rest = &listings[..];
    while !rest.is_empty() {
        let input = &mut Input::new(&mut rest, "history", version::HISTORY);
        let mut read_step = || {
            for _ in 0..input.at_most(2 * MOST_ENTRIES, "a count of changes")? {
                let path = read_path(input)?;
                room.take((path.len() + size_of::<Entry>()) as u64)?;
                let entry = Entry::read(input, room)?;
                let mut extents = entry.iter().flat_map(Entry::extents);
                if has_draft(&path) || extents.any(|extent| extent.end > point.content_end) {
                    return Err(damaged());
                }
                visit(path, entry);
            }
            Ok(())
        };
        read_step().map_err(|_: Error| damaged())?;
    }
    Ok(())
}
