//! Writes one step, from what a survey has found.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use super::chunks::{Packed, Packer};
use super::entry::Entry;
use super::memory::{Chain, Known, Memory};
use super::survey::Found;
use crate::entry::Meta;
use crate::error::{Error, Result};
use crate::index::settled_stamp;
use crate::stream::{BLOCK, Output, version};
use crate::workspace::listing::{has_git, split, to_path};
use crate::workspace::tree::Tree;

/// How many of a step's changed paths it names.
const NAMED: usize = 20;

/// What changed at each path; none where it has gone.
type Changes = BTreeMap<Vec<u8>, Option<Known>>;

/// One step. Its contents are in the spool, and its listing is after them.
#[derive(Debug)]
pub struct Segment {
    pub begins_chain: bool,
    pub content_bytes: u64,
    pub listing_bytes: u64,
    /// How many paths changed, apart from the folders around them.
    pub files: u64,
    /// The first few of those. Any in a `.git` come last.
    pub paths: Vec<PathBuf>,
}

pub(super) struct Writer<'a> {
    pub memory: &'a mut Memory,
    /// The most that a chain may take.
    pub most_bytes: u64,
}

impl Writer<'_> {
    /// Adds a step to `chain`. If none is made, the chain may know chunks beyond its end.
    pub fn extend(
        &mut self,
        chain: &mut Chain,
        mut tree: Option<&mut Tree>,
        found: &BTreeMap<Vec<u8>, Found>,
        mut spool: &File,
        is_forced: bool,
    ) -> Result<Made> {
        let begins_chain = chain.steps == 0;
        let output = BufWriter::with_capacity(BLOCK, spool);
        let mut packer = Packer::new(&mut chain.places, output, chain.content_end);
        let mut changes = Changes::new();
        for (path, found) in found {
            let now = match (found, tree.as_deref_mut()) {
                (Found::Other(entry), _) => Some(Known { entry: entry.clone(), stamp: None }),
                (Found::File(_), Some(tree)) => {
                    read_file(tree, path, &mut packer, self.most_bytes).map_err(unwritten)?
                }
                _ => None,
            };
            changes.insert(path.clone(), now);
        }
        packer.flush().map_err(unwritten)?;
        let content_bytes = packer.end - chain.content_end;
        drop(packer);

        let differs = |(path, now): &(&Vec<u8>, &Option<Known>)| {
            self.memory.known.get(*path).map(|it| &it.entry) != now.as_ref().map(|it| &it.entry)
        };
        let changed = Vec::from_iter(changes.iter().filter(differs).map(|(path, _)| path));
        if !is_forced && changed.iter().all(|path| self.is_refreshed_index(path, &changes)) {
            let waiting = BTreeSet::from_iter(changed.into_iter().cloned());
            for (path, now) in changes.into_iter().filter(|(path, _)| !waiting.contains(path)) {
                self.memory
                    .known
                    .entry(path)
                    .and_modify(|it| it.stamp = now.and_then(|it| it.stamp));
            }
            return Ok(Made::Nothing { waiting });
        }

        let listing = self.listing(&changes, &changed, begins_chain)?;
        let bytes = content_bytes + listing.len() as u64;
        if chain.bytes + bytes > self.most_bytes {
            return Ok(Made::TooLarge);
        }
        spool.write_all(&listing).map_err(unwritten)?;
        let (files, paths) = in_brief(&changed);
        chain.content_end += content_bytes;
        chain.first_bytes += if begins_chain { bytes } else { 0 };
        chain.bytes += bytes;
        chain.steps += 1;
        self.remember(changes);
        let listing_bytes = listing.len() as u64;
        Ok(Made::Step(Segment { begins_chain, content_bytes, listing_bytes, files, paths }))
    }

    /// `git status` writes the index anew. That alone is no step, or an undo would take back only that.
    fn is_refreshed_index(&self, path: &[u8], changes: &Changes) -> bool {
        let before = self.memory.known.get(path).map(|it| it.entry.size());
        let after = changes.get(path).and_then(Option::as_ref).map(|it| it.entry.size());
        has_git(path) && split(path).1 == b"index" && before == after
    }

    fn listing(&self, changes: &Changes, changed: &[&Vec<u8>], is_whole: bool) -> Result<Vec<u8>> {
        let now = |path: &Vec<u8>| changes.get(path).and_then(|it| Some(&it.as_ref()?.entry));
        let entries: Vec<_> = if is_whole {
            let kept = self.memory.known.iter().filter(|(path, _)| !changes.contains_key(*path));
            let kept = kept.map(|(path, known)| (path, Some(&known.entry)));
            let new = changes.keys().map(|path| (path, now(path))).filter(|(_, it)| it.is_some());
            kept.chain(new).collect()
        } else {
            changed.iter().map(|path| (*path, now(path))).collect()
        };
        let mut listing = Vec::new();
        let mut output = Output::speaking(&mut listing, version::HISTORY);
        output.list(entries, |output, (path, entry)| {
            output.bytes(path)?;
            Entry::write(entry, output)
        })?;
        output.end_turn()?;
        Ok(listing)
    }

    fn remember(&mut self, changes: Changes) {
        let Memory { known, bytes, .. } = &mut *self.memory;
        for (path, now) in changes {
            *bytes += now.as_ref().map_or(0, |it| it.entry.size());
            let before = match now {
                Some(now) => known.insert(path, now),
                None => known.remove(&path),
            };
            *bytes -= before.map_or(0, |it| it.entry.size());
        }
    }
}

pub(super) enum Made {
    Step(Segment),
    /// The `waiting` paths have changed, and are no step on their own.
    Nothing {
        waiting: BTreeSet<Vec<u8>>,
    },
    /// The chain has no room for it.
    TooLarge,
}

impl Made {
    pub fn into_segment(self) -> Option<Segment> {
        if let Self::Step(segment) = self { Some(segment) } else { None }
    }
}

/// None if the file has gone.
fn read_file(
    tree: &mut Tree,
    path: &[u8],
    packer: &mut Packer<impl Write>,
    most_bytes: u64,
) -> io::Result<Option<Known>> {
    let unreadable = Known { entry: Entry::Unreadable, stamp: None };
    let (file, stat) = match tree.open_file(path) {
        Ok(Some(opened)) => opened,
        Ok(None) => return Ok(None),
        Err(_) => return Ok(Some(unreadable)),
    };
    let stamp = settled_stamp(&stat);
    let mode = Meta::of(&stat).mode;
    let known = |Packed { size, hash, extents }| Known {
        entry: Entry::File { mode, size, hash, extents },
        stamp,
    };
    // It may have grown beyond all bounds since it was found.
    let size = Some(stat.st_size as u64).filter(|size| *size <= most_bytes);
    let packed = size.map(|size| packer.add(&file, size)).transpose()?;
    Ok(Some(packed.flatten().map_or(unreadable, known)))
}

fn in_brief(changed: &[&Vec<u8>]) -> (u64, Vec<PathBuf>) {
    let holders = BTreeSet::from_iter(changed.iter().map(|path| split(path).0));
    let mut paths = Vec::from_iter(changed.iter().filter(|path| !holders.contains(&path[..])));
    paths.sort_by_key(|path| has_git(path));
    (paths.len() as u64, paths.iter().take(NAMED).map(|path| to_path(path)).collect())
}

pub(super) fn unwritten(cause: io::Error) -> Error {
    Error::new(
        format_args!("a step could not be written in the sandbox: {cause}"),
        "free some space on its disk",
    )
}
