//! What a step says of one path.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::entry::ALL_MODE_BITS;
use crate::error::{Error, Result};
use crate::stream::{Input, Output};
use crate::trail::{Allowance, MAX_PATH};
use crate::workspace::listing::{PERMISSIONS, State};

/// The folders in which the host keeps its own files, with its keys and its queues. They have no entry.
pub const HOST_FOLDERS: [&str; 2] = [".paperclip-runtime", ".evermore-runtime"];
/// The most paths that a step has.
pub(super) const MOST_ENTRIES: u64 = 2_000_000;

/// A folder sorts before what is in it.
pub(super) type Entries = BTreeMap<Vec<u8>, Entry>;

#[derive(Clone, Debug)]
pub(super) enum Entry {
    Folder {
        mode: u32,
    },
    /// The `extents` are where its chunks are in the chain's contents.
    File {
        mode: u32,
        size: u64,
        hash: u128,
        extents: Vec<Range<u64>>,
    },
    Link(Vec<u8>),
    /// A mount, or what can be built again.
    LeftOut,
    Unreadable,
}

/// Where a file's content is kept makes no difference.
impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Folder { mode }, Self::Folder { mode: other }) => mode == other,
            (Self::File { mode, hash, .. }, Self::File { mode: other, hash: theirs, .. }) => {
                mode == other && hash == theirs
            }
            (Self::Link(text), Self::Link(other)) => text == other,
            (Self::LeftOut, Self::LeftOut) | (Self::Unreadable, Self::Unreadable) => true,
            _ => false,
        }
    }
}

impl Entry {
    pub fn is_folder(&self) -> bool {
        matches!(self, Self::Folder { .. })
    }

    pub fn is_leaf(&self) -> bool {
        matches!(self, Self::File { .. } | Self::Link(_))
    }

    /// Whether nothing is known of what is at its path, or below it.
    pub fn is_unknown(&self) -> bool {
        matches!(self, Self::LeftOut | Self::Unreadable)
    }

    pub fn size(&self) -> u64 {
        if let Self::File { size, .. } = self { *size } else { 0 }
    }

    pub fn extents(&self) -> &[Range<u64>] {
        if let Self::File { extents, .. } = self { extents } else { &[] }
    }

    /// Whether it is the file or link that a sync sent.
    pub fn is(&self, sent: &State) -> bool {
        match (self, sent) {
            (Self::File { mode, hash, .. }, State::File { mode: other, hash: theirs, .. }) => {
                mode & PERMISSIONS == *other && hash == theirs
            }
            (Self::Link(text), State::Link(other)) => text == other,
            _ => false,
        }
    }

    /// None stands for a path that has gone.
    pub fn write(entry: Option<&Self>, output: &mut Output) -> Result<()> {
        match entry {
            None => output.number(0),
            Some(Self::Folder { mode }) => {
                output.number(1)?;
                output.number((*mode).into())
            }
            Some(Self::File { mode, size, hash, extents }) => {
                output.number(2)?;
                output.number((*mode).into())?;
                output.number(*size)?;
                output.hash(*hash)?;
                output.list(extents, |output, extent| write_extent(extent, output))
            }
            Some(Self::Link(text)) => {
                output.number(3)?;
                output.bytes(text)
            }
            Some(Self::LeftOut) => output.number(4),
            Some(Self::Unreadable) => output.number(5),
        }
    }

    /// What it keeps in memory is taken from `room`.
    pub fn read(input: &mut Input, room: &mut Allowance) -> Result<Option<Self>> {
        let mode = |input: &mut Input| Ok(input.at_most(ALL_MODE_BITS.into(), "a mode")? as u32);
        Ok(Some(match input.at_most(5, "a kind of entry")? {
            0 => return Ok(None),
            1 => Self::Folder { mode: mode(input)? },
            2 => Self::File {
                mode: mode(input)?,
                size: input.number()?,
                hash: input.hash()?,
                extents: input.list(u64::MAX, |input| {
                    room.take(size_of::<Range<u64>>() as u64)?;
                    read_extent(input)
                })?,
            },
            3 => {
                let text = input.bytes(MAX_PATH)?;
                room.take(text.len() as u64)?;
                Self::Link(text)
            }
            4 => Self::LeftOut,
            _ => Self::Unreadable,
        }))
    }
}

pub(super) fn write_extent(extent: &Range<u64>, output: &mut Output) -> Result<()> {
    output.number(extent.start)?;
    output.number(extent.end - extent.start)
}

pub(super) fn read_extent(input: &mut Input) -> Result<Range<u64>> {
    let start = input.number()?;
    let end = start.checked_add(input.number()?);
    Ok(start..end.ok_or_else(|| Error::protocol("an endless extent"))?)
}

/// All that a map of paths has below `folder`.
pub(super) fn below<'a, T>(
    map: &'a BTreeMap<Vec<u8>, T>,
    folder: &[u8],
) -> impl Iterator<Item = (&'a Vec<u8>, &'a T)> + use<'a, T> {
    let inside = if folder.is_empty() { Vec::new() } else { [folder, b"/"].concat() };
    map.range(inside.clone()..).take_while(move |(path, _)| path.starts_with(&inside))
}
