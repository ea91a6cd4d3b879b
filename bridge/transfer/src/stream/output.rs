//! Packs values into blocks, and writes those in few, large pieces.

use std::collections::BTreeMap;
use std::io::Write;

use lz4_flex::block::{compress_into, get_maximum_output_size};

use super::block::{
    BLOCK, FAILURE, LZ4, MAGIC, MAX_FAILURE_TEXT, MISMATCH, PLAIN, checksum, version,
};
use crate::error::{Error, Origin, Result};

/// However well they compress, no more blocks than this are held back from the other side.
const MAX_HELD_BLOCKS: u64 = 8;
/// Of data that keeps failing to shrink, one block in this many is still tried.
const MAX_RETRY_GAP: u64 = 8;

pub(crate) struct Output<'a> {
    writer: &'a mut dyn Write,
    block: Box<[u8]>,
    filled: usize,
    compressed: Option<Box<[u8]>>,
    /// How many blocks in a row have hardly shrunk, or were not tried.
    incompressible: u64,
    held: Vec<u8>,
    position: u64,
    broken: bool,
}

impl<'a> Output<'a> {
    /// For a file on this machine, where compressing would cost more time than it is worth.
    pub fn uncompressed(writer: &'a mut dyn Write) -> Self {
        Self { compressed: None, ..Self::speaking(writer, version::STORED) }
    }

    pub fn speaking(writer: &'a mut dyn Write, version: u8) -> Self {
        Self {
            writer,
            block: vec![0; BLOCK].into(),
            filled: 0,
            compressed: Some(vec![0; get_maximum_output_size(BLOCK)].into()),
            incompressible: 0,
            held: [&MAGIC[..], &[version]].concat(),
            position: 0,
            broken: false,
        }
    }

    /// Whether a write has failed.
    pub fn is_broken(&self) -> bool {
        self.broken
    }

    /// The rest of the current block, never empty. `advance` says how much of it was filled.
    pub fn space(&mut self) -> &mut [u8] {
        &mut self.block[self.filled..]
    }

    #[inline]
    pub fn advance(&mut self, count: usize) -> Result<()> {
        self.filled += count;
        if self.filled == BLOCK { self.next_block() } else { Ok(()) }
    }

    #[cold]
    fn next_block(&mut self) -> Result<()> {
        self.seal();
        if self.held.len() >= BLOCK || self.position.is_multiple_of(MAX_HELD_BLOCKS) {
            self.write(false)?;
        }
        Ok(())
    }

    pub fn raw(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            let count = bytes.len().min(self.space().len());
            self.space()[..count].copy_from_slice(&bytes[..count]);
            self.advance(count)?;
            bytes = &bytes[count..];
        }
        Ok(())
    }

    /// LEB128.
    pub fn number(&mut self, mut number: u64) -> Result<()> {
        while number >= 0x80 {
            self.byte(number as u8 | 0x80)?;
            number >>= 7;
        }
        self.byte(number as u8)
    }

    fn byte(&mut self, byte: u8) -> Result<()> {
        self.block[self.filled] = byte;
        self.advance(1)
    }

    pub fn flag(&mut self, flag: bool) -> Result<()> {
        self.number(flag.into())
    }

    pub fn hash(&mut self, hash: u128) -> Result<()> {
        self.raw(&hash.to_le_bytes())
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> Result<()> {
        self.number(bytes.len() as u64)?;
        self.raw(bytes)
    }

    pub fn list<T>(
        &mut self,
        items: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>,
        mut write: impl FnMut(&mut Self, T) -> Result<()>,
    ) -> Result<()> {
        let mut items = items.into_iter();
        self.number(items.len() as u64)?;
        items.try_for_each(|item| write(self, item))
    }

    pub fn map<T>(
        &mut self,
        map: &BTreeMap<Vec<u8>, T>,
        write: impl Fn(&T, &mut Self) -> Result<()>,
    ) -> Result<()> {
        self.list(map, |output, (path, it)| output.bytes(path).and_then(|()| write(it, output)))
    }

    /// Sends all that is held, because the other side is to speak next.
    pub fn end_turn(&mut self) -> Result<()> {
        self.seal();
        self.write(true)
    }

    /// Sends all that is held, in the middle of a turn.
    pub fn release(&mut self) -> Result<()> {
        self.seal();
        self.write(false)
    }

    /// Sends a failure in place of the unfinished block.
    pub fn fail(&mut self, error: &Error) -> Result<()> {
        let [message, hint] = [error.message(), error.hint()]
            .map(|text| &text[..text.floor_char_boundary(MAX_FAILURE_TEXT)]);
        self.filled = 0;
        let kind = if error.origin == Origin::Mismatch { MISMATCH } else { FAILURE };
        append(&mut self.held, self.position, kind, format!("{message}\n{hint}").as_bytes());
        self.write(true)
    }

    fn seal(&mut self) {
        let block = &self.block[..std::mem::take(&mut self.filled)];
        if block.is_empty() {
            return;
        }
        let is_tried = self.incompressible < MAX_RETRY_GAP
            || self.incompressible.is_multiple_of(MAX_RETRY_GAP);
        let packed = self.compressed.as_mut().filter(|_| is_tried).and_then(|room| {
            let length = compress_into(block, room).ok().filter(|&length| length < block.len())?;
            Some(&room[..length])
        });
        let (kind, payload) = packed.map_or((PLAIN, block), |packed| (LZ4, packed));
        let has_shrunk = payload.len() < block.len() - block.len() / 16;
        self.incompressible = if has_shrunk { 0 } else { self.incompressible + 1 };
        append(&mut self.held, self.position, kind, payload);
        self.position += 1;
    }

    fn write(&mut self, flush: bool) -> Result<()> {
        let mut written = self.writer.write_all(&self.held);
        if flush {
            written = written.and_then(|()| self.writer.flush());
        }
        self.held.clear();
        self.broken |= written.is_err();
        written.map_err(Error::stream)
    }
}

fn append(held: &mut Vec<u8>, position: u64, kind: u8, payload: &[u8]) {
    held.push(kind);
    held.extend((payload.len() as u32).to_le_bytes());
    held.extend(checksum(position, kind, payload));
    held.extend_from_slice(payload);
}
