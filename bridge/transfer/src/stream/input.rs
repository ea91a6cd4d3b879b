//! Reads values out of blocks. No byte is handed on before its block has passed its check.

use std::io::{ErrorKind, Read};
use std::ops::RangeInclusive;

use super::block::{
    BLOCK, FAILURE, HEADER, LZ4, MAGIC, MAX_FAILURE_TEXT, MISMATCH, PLAIN, checksum,
};
use crate::error::{Error, Origin, Result};

pub(crate) struct Input<'a> {
    reader: &'a mut dyn Read,
    /// Names the other side in its failures.
    peer: &'static str,
    /// The version that the greeting must have, until that has been read.
    awaited_version: Option<u8>,
    payload: Box<[u8]>,
    block: Box<[u8]>,
    start: usize,
    end: usize,
    position: u64,
    /// A block could not be read, so no later one can be.
    is_lost: bool,
}

impl<'a> Input<'a> {
    pub fn new(reader: &'a mut dyn Read, peer: &'static str, version: u8) -> Self {
        let buffer = || vec![0; BLOCK].into();
        Self {
            reader,
            peer,
            awaited_version: Some(version),
            payload: buffer(),
            block: buffer(),
            start: 0,
            end: 0,
            position: 0,
            is_lost: false,
        }
    }

    /// The next bytes: at least one, and no more than `most`.
    pub fn some(&mut self, most: u64) -> Result<&[u8]> {
        if self.start == self.end {
            self.next_block().inspect_err(|_| self.is_lost = true)?;
        }
        let start = self.start;
        self.start += most.min((self.end - start) as u64) as usize;
        Ok(&self.block[start..self.start])
    }

    pub fn number(&mut self) -> Result<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.some(1)?[0];
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(Error::protocol("an endless number"))
    }

    pub fn at_most(&mut self, most: u64, what: &str) -> Result<u64> {
        match self.number()? {
            number if number <= most => Ok(number),
            number => Err(Error::protocol(format_args!("{number} as {what}, over {most}"))),
        }
    }

    pub fn flag(&mut self) -> Result<bool> {
        Ok(self.at_most(1, "a flag")? == 1)
    }

    pub fn hash(&mut self) -> Result<u128> {
        self.array().map(u128::from_le_bytes)
    }

    pub fn array<const LENGTH: usize>(&mut self) -> Result<[u8; LENGTH]> {
        let mut bytes = [0; LENGTH];
        self.fill(&mut bytes).map(|()| bytes)
    }

    pub fn bytes(&mut self, most: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.at_most(most as u64, "the length of a name")? as usize];
        self.fill(&mut bytes)?;
        Ok(bytes)
    }

    /// The list grows as items arrive, not by the count that was announced.
    pub fn list<T>(
        &mut self,
        most: u64,
        mut read: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        (0..self.at_most(most, "the length of a list")?).map(|_| read(self)).collect()
    }

    /// The failure that the other side sends next, if that is what it does.
    pub fn last_words(&mut self) -> Option<Error> {
        if self.is_lost {
            return None;
        }
        self.next_block()
            .err()
            .filter(|error| matches!(error.origin, Origin::Peer | Origin::Mismatch))
    }

    pub fn fill(&mut self, mut bytes: &mut [u8]) -> Result<()> {
        while !bytes.is_empty() {
            let some = self.some(bytes.len() as u64)?;
            let (head, tail) = bytes.split_at_mut(some.len());
            head.copy_from_slice(some);
            bytes = tail;
        }
        Ok(())
    }

    /// Reads the opening bytes, and gives their version if it is one of those `known`.
    pub fn greeting(&mut self, known: RangeInclusive<u8>) -> Result<u8> {
        self.awaited_version = None;
        let mut greeting = [0; MAGIC.len() + 1];
        read_exact(self.reader, &mut greeting)?;
        let [magic @ .., version] = greeting;
        if magic != MAGIC {
            let opening = greeting.escape_ascii();
            return Err(Error::new(
                format_args!(
                    "the {} began with \"{opening}\", which is no file transfer",
                    self.peer
                ),
                "deploy the bridge and the plugin from the same release",
            ));
        }
        if !known.contains(&version) {
            return Err(Error::other_version(self.peer, version));
        }
        Ok(version)
    }

    fn next_block(&mut self) -> Result<()> {
        if let Some(version) = self.awaited_version {
            self.greeting(version..=version)?;
        }
        let mut header = [0; HEADER];
        read_exact(self.reader, &mut header)?;
        let [kind, a, b, c, d, sum @ ..] = header;
        let length = u32::from_le_bytes([a, b, c, d]) as usize;
        let damaged = || Error::stream("a block failed its check");
        let payload = self.payload.get_mut(..length).ok_or_else(damaged)?;
        read_exact(self.reader, payload)?;
        if sum != checksum(self.position, kind, payload) {
            return Err(damaged());
        }
        self.position += 1;
        let end = match kind {
            PLAIN => {
                std::mem::swap(&mut self.payload, &mut self.block);
                length
            }
            LZ4 => lz4_flex::block::decompress_into(payload, &mut self.block).unwrap_or(0),
            FAILURE | MISMATCH => {
                let text = String::from_utf8_lossy(&payload[..length.min(2 * MAX_FAILURE_TEXT)]);
                let (message, hint) = text.split_once('\n').unwrap_or((&text, "try again"));
                let error = Error::new(format_args!("{}: {message}", self.peer), hint);
                let origin = if kind == FAILURE { Origin::Peer } else { Origin::Mismatch };
                return Err(error.with_origin(origin));
            }
            _ => 0,
        };
        (self.start, self.end) = (0, end);
        if end == 0 { Err(Error::protocol("a block that holds nothing readable")) } else { Ok(()) }
    }
}

fn read_exact(reader: &mut dyn Read, buffer: &mut [u8]) -> Result<()> {
    reader.read_exact(buffer).map_err(|cause| match cause.kind() {
        ErrorKind::UnexpectedEof => Error::stream("it ended early"),
        _ => Error::stream(cause),
    })
}
