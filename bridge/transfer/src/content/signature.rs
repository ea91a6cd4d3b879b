//! Cuts data into chunks where its content says, so that an insertion moves no later cut, and
//! names each chunk by a short sum.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::ops::{Range, RangeInclusive};
use std::os::unix::fs::FileExt;

use fastcdc::v2020::FastCDC;
use twox_hash::XxHash3_128;

use crate::entry::fingerprint;
use crate::error::{Error, Result};
use crate::stream::{Input, Output};

/// The most chunks that either side keeps track of at once. What lies beyond them is sent as data.
pub(super) const MAX_CHUNKS: usize = 1 << 22;
/// Chunks are from 4 to 256 KiB long on average.
const SIZE_BITS: RangeInclusive<u32> = 12..=18;

/// How one file is cut, and the sums of the chunks that its receiver has.
pub(crate) struct Signature {
    size_bits: u32,
    /// It is new each time, so no two chunks share a sum twice.
    salt: u64,
    pub(super) sums: Vec<u64>,
}

impl Signature {
    /// Chunks near the square root of the size make the list and one edit cost about the same.
    pub(super) fn for_size(size: u64) -> Self {
        let size_bits = size.isqrt().next_power_of_two().ilog2();
        Self {
            size_bits: size_bits.clamp(*SIZE_BITS.start(), *SIZE_BITS.end()),
            salt: getrandom::u64().unwrap_or_default(),
            sums: Vec::new(),
        }
    }

    /// It is one-way, since a sandbox is told those of the host's files.
    pub(super) fn sum(&self, chunk: &[u8]) -> u64 {
        fingerprint(self.salt.into(), XxHash3_128::oneshot(chunk)) as u64
    }

    /// Reads the start of `range` into `buffer`, and gives the whole chunks that are in that.
    pub(super) fn cut<'a>(
        &self,
        file: &File,
        range: Range<u64>,
        buffer: &'a mut Vec<u8>,
    ) -> io::Result<Vec<&'a [u8]>> {
        let average = 1 << self.size_bits;
        let left = range.end - range.start;
        buffer.resize(left.min(32 * average as u64) as usize, 0);
        file.read_exact_at(buffer, range.start)?;
        let cuts = FastCDC::new(buffer, average / 2, average, 4 * average);
        let mut chunks: Vec<_> = cuts.map(|cut| &buffer[cut.offset..][..cut.length]).collect();
        if left > buffer.len() as u64 {
            chunks.pop();
        }
        Ok(chunks)
    }

    pub(super) fn write(&self, output: &mut Output) -> Result<()> {
        output.number(self.size_bits.into())?;
        output.number(self.salt)?;
        output.list(&self.sums, |output, sum| output.raw(&sum.to_le_bytes()))
    }

    /// Keeps no more sums than there is `room` for.
    fn read(input: &mut Input, room: &mut usize) -> Result<Self> {
        let size_bits = input.at_most((*SIZE_BITS.end()).into(), "a size of chunks")? as u32;
        if !SIZE_BITS.contains(&size_bits) {
            return Err(Error::protocol("too small a size of chunks"));
        }
        let salt = input.number()?;
        let mut sums = Vec::new();
        for _ in 0..input.at_most(MAX_CHUNKS as u64, "a count of chunks")? {
            let sum = u64::from_le_bytes(input.array()?);
            sums.extend((sums.len() < *room).then_some(sum));
        }
        *room -= sums.len();
        Ok(Self { size_bits, salt, sums })
    }
}

/// What a receiver has offered, by the key of each file's path.
#[derive(Default)]
pub(crate) struct Signatures(HashMap<u128, Signature>);

impl Signatures {
    /// The room for sums that all the signatures of one transfer share.
    pub const ROOM: usize = MAX_CHUNKS;

    /// Reads those of at most `files` files.
    pub fn read(input: &mut Input, files: usize, room: &mut usize) -> Result<Self> {
        let read = |input: &mut Input| Ok((input.hash()?, Signature::read(input, room)?));
        Ok(Self(input.list(files as u64, read)?.into_iter().collect()))
    }

    pub fn of(&self, key: u128) -> Option<&Signature> {
        self.0.get(&key).filter(|signature| !signature.sums.is_empty())
    }
}
