//! The contents of a chain: files, cut into chunks where their content says, with each chunk kept once.
//!
//! A chunk is four bytes, which give its length and say whether it is compressed, and then its data.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::ops::Range;

use fastcdc::v2020::FastCDC;
use lz4_flex::block::{compress_into, decompress_into, get_maximum_output_size};
use twox_hash::XxHash3_128;

use crate::error::{Error, Result};
use crate::stream::Input;

const LEAST_BYTES: usize = 8 << 10;
const USUAL_BYTES: usize = 16 << 10;
const MOST_BYTES: usize = 64 << 10;
const READ_BYTES: usize = 1 << 20;
const HEADER_BYTES: usize = 4;
const COMPRESSED: u32 = 1 << 31;

/// Where each chunk is in the contents, by its hash.
pub(super) type Places = HashMap<u128, Range<u64>>;

/// Adds files to the contents.
#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
pub(super) struct Packer<'a, W> {
    places: &'a mut Places,
    output: W,
    /// The length of the contents, with all that has been added.
    pub end: u64,
    buffer: Vec<u8>,
    compressed: Vec<u8>,
}

/// What was read of one file.
#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
pub(super) struct Packed {
    pub size: u64,
    pub hash: u128,
    pub extents: Vec<Range<u64>>,
}

#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
impl<'a, W: Write> Packer<'a, W> {
    pub fn new(places: &'a mut Places, output: W, end: u64) -> Self {
        let compressed = vec![0; get_maximum_output_size(MOST_BYTES)];
        Self { places, output, end, buffer: Vec::new(), compressed }
    }

    /// Adds up to `most` bytes of a file. It gives none if the file can't be read, and fails only if
    /// the contents can't be written.
    pub fn add(&mut self, file: &File, most: u64) -> io::Result<Option<Packed>> {
        let mut buffer = std::mem::take(&mut self.buffer);
        let mut file = file.take(most);
        let mut hasher = XxHash3_128::new();
        let mut extents = Vec::<Range<u64>>::new();
        let mut size = 0;
        buffer.clear();
        loop {
            buffer.reserve(file.limit().min(READ_BYTES as u64) as usize);
            let Ok(count) = (&mut file).take(READ_BYTES as u64).read_to_end(&mut buffer) else {
                return Ok(None);
            };
            let is_last = count < READ_BYTES;
            let mut lengths = match is_last && size == 0 && buffer.len() <= MOST_BYTES {
                true => Vec::from_iter(Some(buffer.len()).filter(|length| *length > 0)),
                false => cut(&buffer),
            };
            // Where the last chunk ends depends on what is still to be read.
            lengths.truncate(lengths.len() - usize::from(!is_last));
            let mut used = 0;
            for length in lengths {
                let place = self.place_of(&buffer[used..used + length])?;
                match extents.last_mut().filter(|last| last.end == place.start) {
                    Some(last) => last.end = place.end,
                    None => extents.push(place),
                }
                used += length;
            }
            hasher.write(&buffer[..used]);
            size += used as u64;
            buffer.drain(..used);
            if is_last {
                self.buffer = buffer;
                return Ok(Some(Packed { size, hash: hasher.finish_128(), extents }));
            }
        }
    }

    fn place_of(&mut self, chunk: &[u8]) -> io::Result<Range<u64>> {
        let hash = XxHash3_128::oneshot(chunk);
        if let Some(place) = self.places.get(&hash) {
            return Ok(place.clone());
        }
        let (mark, data) = match compress_into(chunk, &mut self.compressed) {
            Ok(length) if length < chunk.len() => (COMPRESSED, &self.compressed[..length]),
            _ => (0, chunk),
        };
        self.output.write_all(&(data.len() as u32 | mark).to_le_bytes())?;
        self.output.write_all(data)?;
        let place = self.end..self.end + (HEADER_BYTES + data.len()) as u64;
        self.end = place.end;
        self.places.insert(hash, place.clone());
        Ok(place)
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }
}

#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
fn cut(bytes: &[u8]) -> Vec<usize> {
    FastCDC::new(bytes, LEAST_BYTES, USUAL_BYTES, MOST_BYTES).map(|cut| cut.length).collect()
}

/// Reads chunks, which nobody vouches for.
pub(super) struct Unpacker {
    data: Vec<u8>,
    plain: Vec<u8>,
}

impl Unpacker {
    pub fn new() -> Self {
        Self { data: vec![0; MOST_BYTES], plain: vec![0; MOST_BYTES] }
    }

    /// The next chunk, which is never empty.
    pub fn next(&mut self, input: &mut Input) -> Result<&[u8]> {
        let header = u32::from_le_bytes(input.array()?);
        let data = self.data.get_mut(..(header & !COMPRESSED) as usize).ok_or_else(damaged)?;
        input.fill(data)?;
        let chunk = match header & COMPRESSED {
            0 => &*data,
            _ => {
                let length = decompress_into(data, &mut self.plain).map_err(|_| damaged())?;
                &self.plain[..length]
            }
        };
        if chunk.is_empty() { Err(damaged()) } else { Ok(chunk) }
    }
}

pub(super) fn damaged() -> Error {
    Error::new("that step of the history is damaged", "try an earlier step")
}
