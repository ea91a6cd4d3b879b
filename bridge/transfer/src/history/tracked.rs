//! Which paths of a workspace git tracks. Its index is read here, since git may be missing, and
//! would run whatever programs its config names.

use std::collections::BTreeMap;
use std::io::Read;

use super::entry::MOST_ENTRIES;
use crate::trail::{MAX_PATH, join};
use crate::workspace::listing::{holders, split};
use crate::workspace::tree::Tree;

const INDEX: &[u8] = b".git/index";
const MOST_INDEX_BYTES: u64 = 512 << 20;
/// An entry has this much about its file, then a hash, then its flags.
const STAT_BYTES: usize = 40;
/// Of SHA-1 and of SHA-256. An index does not say which it uses.
const HASH_BYTES: [usize; 2] = [20, 32];
const HAS_MORE_FLAGS: u16 = 0x4000;
/// These bits have the length of a path, or are all set if it is longer.
const LENGTH_BITS: u16 = 0x0fff;

/// The sorted paths of each repository that has been asked about, by its folder.
#[derive(Default)]
pub(super) struct Tracked(BTreeMap<Vec<u8>, Vec<Vec<u8>>>);

impl Tracked {
    /// Whether a repository around `path` tracks it, or something below it.
    pub fn has(&mut self, tree: &mut Tree, path: &[u8]) -> bool {
        holders(path).any(|folder| {
            let read = || read_index(tree, folder).unwrap_or_default();
            let paths = self.0.entry(folder.into()).or_insert_with(read);
            let own = &path[if folder.is_empty() { 0 } else { folder.len() + 1 }..];
            let first_from = |start: &[u8]| paths.get(paths.partition_point(|it| &it[..] < start));
            let inside = [own, b"/"].concat();
            first_from(own).is_some_and(|it| it == own)
                || first_from(&inside).is_some_and(|it| it.starts_with(&inside))
        })
    }
}

pub(super) fn is_index(path: &[u8]) -> bool {
    path == join(split(split(path).0).0, INDEX)
}

fn read_index(tree: &mut Tree, repository: &[u8]) -> Option<Vec<Vec<u8>>> {
    let (file, _) = tree.open_file(&join(repository, INDEX)).ok()??;
    let mut index = Vec::new();
    file.take(MOST_INDEX_BYTES).read_to_end(&mut index).ok()?;
    paths_in_index(&index)
}

/// The paths in an index of git's, of version 2, 3 or 4. None if it is no such thing.
pub fn paths_in_index(index: &[u8]) -> Option<Vec<Vec<u8>>> {
    let (version, rest) = index.strip_prefix(b"DIRC")?.split_first_chunk()?;
    let (count, entries) = rest.split_first_chunk()?;
    let version = Some(u32::from_be_bytes(*version)).filter(|it| (2..=4).contains(it))?;
    let count = Some(u32::from_be_bytes(*count)).filter(|it| u64::from(*it) <= MOST_ENTRIES)?;
    HASH_BYTES.into_iter().find_map(|hash_bytes| {
        let mut rest = entries;
        let mut paths = Vec::<Vec<u8>>::new();
        for _ in 0..count {
            let previous = paths.last().map_or(&[][..], |it| it);
            paths.push(read_entry(&mut rest, version, hash_bytes, previous)?);
        }
        Some(paths)
    })
}

fn read_entry(
    input: &mut &[u8],
    version: u32,
    hash_bytes: usize,
    previous: &[u8],
) -> Option<Vec<u8>> {
    let (flags, rest) = input.get(STAT_BYTES + hash_bytes..)?.split_first_chunk()?;
    let flags = u16::from_be_bytes(*flags);
    let mut rest = rest.get(if flags & HAS_MORE_FLAGS == 0 { 0 } else { 2 }..)?;
    // Version 4 says how much to cut from the path before, and then what to add.
    let kept = match version {
        4 => &previous[..previous.len().checked_sub(read_cut(&mut rest)?)?],
        _ => &[],
    };
    let added = &rest[..rest.iter().take(MAX_PATH).position(|byte| *byte == 0)?];
    let end = input.len() - rest.len() + added.len() + 1;
    *input = input.get(if version == 4 { end } else { end.next_multiple_of(8) }..)?;
    let path = [kept, added].concat();
    let has_its_length = path.len().min(LENGTH_BITS.into()) == usize::from(flags & LENGTH_BITS);
    (has_its_length && path.len() < MAX_PATH).then_some(path)
}

/// Each byte has seven bits of the number. One that is followed by another also adds one.
fn read_cut(input: &mut &[u8]) -> Option<usize> {
    let mut number = 0;
    while number < MAX_PATH {
        let byte = input.split_off_first()?;
        number = number << 7 | usize::from(byte & 0x7f);
        if byte & 0x80 == 0 {
            return Some(number);
        }
        number += 1;
    }
    None
}
