//! What a recorder knows of the steps that it has made, which it keeps across a sleep.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::chunks::Places;
use super::entry::{Entry, MOST_ENTRIES, read_extent, write_extent};
use crate::error::Result;
use crate::index::Stamp;
use crate::stream::{Input, Output};
use crate::trail::{Allowance, MAX_PATH};
use crate::workspace::listing::{read_map, read_paths, write_paths};
use crate::workspace::stored;

const FORMAT: u64 = 1;

#[derive(Default)]
pub(super) struct Memory {
    /// The workspace at the last step.
    pub known: BTreeMap<Vec<u8>, Known>,
    /// The sum of the sizes of its files.
    pub bytes: u64,
    /// The folders that can be built again, and of which only what git has tracked is recorded.
    pub partial: BTreeSet<Vec<u8>>,
    /// None if the next step must begin one.
    pub chain: Option<Chain>,
}

pub(super) struct Known {
    pub entry: Entry,
    /// Of a file, if any later write would change it.
    pub stamp: Option<Stamp>,
}

#[derive(Default)]
pub(super) struct Chain {
    pub places: Places,
    pub content_end: u64,
    pub steps: u64,
    /// What its first step takes, and what all do.
    pub first_bytes: u64,
    pub bytes: u64,
}

impl Memory {
    /// `note` is the caller's own.
    pub fn save(&self, path: &Path, note: &[u8]) -> Result<()> {
        stored::save(path, FORMAT, |output| {
            output.bytes(note)?;
            output.map(&self.known, |Known { entry, stamp }, output| {
                Entry::write(Some(entry), output)?;
                output.list(stamp, |output, stamp| output.raw(stamp))
            })?;
            write_paths(output, &self.partial)?;
            output.list(&self.chain, |output, chain| chain.write(output))
        })
    }

    /// None if there is no such file, or it can't be read.
    pub fn load(path: &Path) -> Option<(Self, Vec<u8>)> {
        let read = |input: &mut Input, _| {
            let note = input.bytes(MAX_PATH)?;
            let known = read_map(input, MOST_ENTRIES, |input| {
                let entry = Entry::read(input, &mut Allowance::bytes(u64::MAX))?;
                let stamp = input.list(1, Input::array)?.pop();
                Ok(Known { entry: entry.unwrap_or(Entry::Unreadable), stamp })
            })?;
            let bytes = known.values().map(|it| it.entry.size()).fold(0, u64::saturating_add);
            let partial = read_paths(input)?;
            let chain = input.list(1, Chain::read)?.pop();
            Ok(Some((Self { known, bytes, partial, chain }, note)))
        };
        stored::load(path, FORMAT, read).ok()?
    }
}

impl Chain {
    fn write(&self, output: &mut Output) -> Result<()> {
        output.list(&self.places, |output, (hash, place)| {
            output.hash(*hash)?;
            write_extent(place, output)
        })?;
        let numbers = [self.content_end, self.steps, self.first_bytes, self.bytes];
        numbers.into_iter().try_for_each(|number| output.number(number))
    }

    fn read(input: &mut Input) -> Result<Self> {
        let places = input.list(u64::MAX, |input| Ok((input.hash()?, read_extent(input)?)))?;
        Ok(Self {
            places: places.into_iter().collect(),
            content_end: input.number()?,
            steps: input.number()?,
            first_bytes: input.number()?,
            bytes: input.number()?,
        })
    }
}
