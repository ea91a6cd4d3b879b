//! What is at each path of a tree. A path is exact bytes, from the tree's root.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use twox_hash::XxHash3_128;

use crate::draft::is_draft;
use crate::entry;
use crate::error::{Error, Result};
use crate::stream::{Input, Output};
use crate::trail::{MAX_DEPTH, MAX_PATH, as_path, is_git, is_name, key_of};

/// The bits of a mode that travel.
pub(crate) const PERMISSIONS: u32 = 0o777;
/// The most paths in one list.
pub(crate) const MAX_ENTRIES: u64 = 5_000_000;

/// A folder sorts before what is in it.
pub(crate) type Listing = BTreeMap<Vec<u8>, State>;
/// New states for some paths; none where a path was deleted.
pub(crate) type Changes = BTreeMap<Vec<u8>, Option<State>>;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum State {
    Folder(FolderMode),
    /// The hash is zero if the file could not be read.
    File {
        mode: u32,
        size: u64,
        hash: u128,
    },
    Link(Vec<u8>),
    /// A socket, FIFO or device, or a `.git` that was not looked into.
    Other,
    /// A folder that can't be listed, or something in one.
    Unreadable,
    /// What a pull takes only if it is named.
    LeftOut,
}

/// The mode for making a folder. As for git, a change in it is no change.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FolderMode(pub u32);

impl PartialEq for FolderMode {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl State {
    pub fn is_folder(&self) -> bool {
        matches!(self, Self::Folder(_))
    }

    /// Whether it is a file or a link, which are what can be lost.
    pub fn is_leaf(&self) -> bool {
        matches!(self, Self::File { .. } | Self::Link(_))
    }

    /// Whether nothing is known of its content.
    pub fn is_unreadable(&self) -> bool {
        matches!(self, Self::Unreadable | Self::File { hash: 0, .. })
    }

    /// A file's size and hash.
    pub fn content(&self) -> Option<(u64, u128)> {
        match *self {
            Self::File { size, hash, .. } => Some((size, hash)),
            _ => None,
        }
    }

    pub fn size(&self) -> u64 {
        self.content().map_or(0, |(size, _)| size)
    }

    pub fn write(&self, output: &mut Output) -> Result<()> {
        match self {
            Self::Folder(mode) => [0, mode.0.into()].into_iter().try_for_each(|n| output.number(n)),
            Self::File { mode, size, hash } => {
                [1, (*mode).into(), *size].into_iter().try_for_each(|n| output.number(n))?;
                output.hash(*hash)
            }
            Self::Link(text) => output.number(2).and_then(|()| output.bytes(text)),
            Self::Other => output.number(3),
            Self::Unreadable => output.number(4),
            Self::LeftOut => output.number(5),
        }
    }

    pub fn read(input: &mut Input) -> Result<Self> {
        Ok(match input.at_most(5, "a kind of entry")? {
            0 => Self::Folder(FolderMode(read_mode(input)?)),
            1 => Self::File { mode: read_mode(input)?, size: input.number()?, hash: input.hash()? },
            2 => Self::Link(input.bytes(MAX_PATH)?),
            3 => Self::Other,
            4 => Self::Unreadable,
            _ => Self::LeftOut,
        })
    }

    fn digest(&self, key: u128) -> u128 {
        let (kind, rest, hash) = match self {
            Self::Folder(_) => (0, 0, 0),
            Self::File { mode, hash, .. } => (1, u128::from(*mode), *hash),
            Self::Link(text) => (2, 0, XxHash3_128::oneshot(text)),
            Self::Other => (3, 0, 0),
            Self::Unreadable => (4, 0, 0),
            Self::LeftOut => (5, 0, 0),
        };
        XxHash3_128::oneshot([key, kind, rest, hash].map(u128::to_le_bytes).as_flattened())
    }
}

pub(crate) fn read_mode(input: &mut Input) -> Result<u32> {
    Ok(input.at_most(PERMISSIONS.into(), "a mode")? as u32)
}

/// Which of `count` groups a path is compared in.
pub(crate) fn group_of(path: &[u8], count: usize) -> usize {
    entry::group(key_of(path), count)
}

/// For each of `count` groups, a sum that stands for its entries.
pub(crate) fn sums(listing: &Listing, count: usize) -> Vec<u128> {
    let mut sums = vec![0_u128; count];
    for (path, state) in listing {
        let key = key_of(path);
        let sum = &mut sums[entry::group(key, count)];
        *sum = sum.wrapping_add(state.digest(key));
    }
    sums
}

/// Whether every step of the path goes down.
pub(crate) fn is_path(path: &[u8]) -> bool {
    let mut names = path.split(|&byte| byte == b'/').enumerate();
    names.all(|(depth, name)| depth < MAX_DEPTH && is_name(name))
}

pub(crate) fn read_path(input: &mut Input) -> Result<Vec<u8>> {
    match input.bytes(MAX_PATH)? {
        path if is_path(&path) => Ok(path),
        path => Err(Error::protocol(format_args!("the path \"{}\"", path.escape_ascii()))),
    }
}

pub(crate) fn write_paths(output: &mut Output, paths: &BTreeSet<Vec<u8>>) -> Result<()> {
    output.list(paths, |output, path| output.bytes(path))
}

pub(crate) fn read_paths(input: &mut Input) -> Result<BTreeSet<Vec<u8>>> {
    Ok(input.list(MAX_ENTRIES, read_path)?.into_iter().collect())
}

pub(crate) fn read_map<T>(
    input: &mut Input,
    most: u64,
    read: impl Fn(&mut Input) -> Result<T>,
) -> Result<BTreeMap<Vec<u8>, T>> {
    Ok(input.list(most, |input| Ok((read_path(input)?, read(input)?)))?.into_iter().collect())
}

/// The folder that holds `path`, which is empty at the root, and the last name.
pub(crate) fn split(path: &[u8]) -> (&[u8], &[u8]) {
    match path.iter().rposition(|&byte| byte == b'/') {
        Some(slash) => (&path[..slash], &path[slash + 1..]),
        None => (b"", path),
    }
}

pub(crate) fn write_changes(changes: &Changes, output: &mut Output) -> Result<()> {
    output.map(changes, |state, output| output.list(state, |output, it| it.write(output)))
}

pub(crate) fn read_changes(input: &mut Input) -> Result<Changes> {
    read_map(input, u64::MAX, |input| Ok(input.list(1, State::read)?.pop()))
}

/// The folders on the way to `path`, from the top, and then the path itself.
pub(crate) fn steps(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    let ends = (1..=path.len()).filter(|&end| path.get(end).is_none_or(|&byte| byte == b'/'));
    ends.map(|end| &path[..end])
}

/// The folders that hold `path`, from the workspace itself downwards.
pub(crate) fn holders(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::once(&b""[..]).chain(steps(split(path).0))
}

/// Whether `path` is `folder`, or below it.
pub(crate) fn is_within(path: &[u8], folder: &[u8]) -> bool {
    folder.is_empty()
        || path.strip_prefix(folder).is_some_and(|rest| rest.first().is_none_or(|&b| b == b'/'))
}

/// Whether `path` is one of `folders`, or below one.
pub(crate) fn is_within_any(path: &[u8], folders: &BTreeSet<Vec<u8>>) -> bool {
    !folders.is_empty() && steps(path).any(|step| folders.contains(step))
}

pub(crate) fn unreadable_in(listing: &Listing) -> BTreeSet<Vec<u8>> {
    listing
        .iter()
        .filter(|(_, state)| state.is_unreadable())
        .map(|(path, _)| path.clone())
        .collect()
}

/// Those of `paths` that are below no other.
pub(crate) fn outermost(paths: &BTreeSet<Vec<u8>>) -> Vec<PathBuf> {
    let outer = paths.iter().filter(|path| !is_within_any(split(path).0, paths));
    outer.map(|path| to_path(path)).collect()
}

/// Whether `path` is a `.git`, or in one.
pub(crate) fn has_git(path: &[u8]) -> bool {
    path.split(|&byte| byte == b'/').any(is_git)
}

/// Whether `path` is what a transfer is building, or in that.
pub(crate) fn has_draft(path: &[u8]) -> bool {
    path.split(|&byte| byte == b'/').any(is_draft)
}

pub(crate) fn to_path(path: &[u8]) -> PathBuf {
    as_path(path).into()
}
