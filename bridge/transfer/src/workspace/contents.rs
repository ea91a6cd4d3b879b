//! The content of the files that were sent, so that a diff can show it after they have been edited
//! here. It is one file that grows at its end, and the record says where each content starts.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::Path;

use twox_hash::XxHash3_128;

use super::listing::{Listing, State};
use super::tree::Tree;
use crate::content::{Span, each_span, hash_span};
use crate::error::{Error, Result};
use crate::stream::{BLOCK, Input, Output};

const FILE: &str = "contents";
/// A larger file is not kept.
const MAX_FILE_BYTES: u64 = 100 << 20;
/// Old versions may take as much room as the present ones, and this much more.
const SLACK_BYTES: u64 = 16 << 20;

/// Offsets, by hash.
#[derive(Default)]
pub(crate) struct Contents(BTreeMap<u128, u64>);

impl Contents {
    /// Adds the files among `entries` that are not kept yet, if `tree` still has them as listed.
    pub fn add<'a>(
        &mut self,
        place: &Path,
        tree: &mut Tree,
        entries: impl Iterator<Item = (&'a Vec<u8>, &'a State)>,
    ) -> Result<()> {
        let path = place.join(FILE);
        let failed = |cause| Error::file("write", &path, cause);
        let mut kept = File::options().create(true).append(true).open(&path).map_err(failed)?;
        let mut end = kept.seek(SeekFrom::End(0)).map_err(failed)?;
        let mut kept = BufWriter::with_capacity(BLOCK, kept);
        for (name, state) in entries {
            let is_wanted =
                |(size, hash): &_| *size <= MAX_FILE_BYTES && !self.0.contains_key(hash);
            let Some((size, _)) = state.content().filter(is_wanted) else { continue };
            let Some((file, stat)) = tree.open_file(name)? else { continue };
            let (start, mut hasher) = (end, XxHash3_128::new());
            let copied = each_span(&file, size.min(stat.st_size as u64), |span| {
                hash_span(&mut hasher, span);
                end += span.length();
                match span {
                    Span::Data(bytes) => kept.write_all(bytes),
                    Span::Hole(_) => kept.flush().and_then(|()| kept.get_ref().set_len(end)),
                }
            });
            match copied {
                Ok(()) => _ = self.0.insert(hasher.finish_128(), start),
                // It has shrunk, so it is no longer as listed.
                Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => {}
                Err(cause) => return Err(failed(cause)),
            }
        }
        kept.flush().map_err(failed)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Forgets everything if most of it is no longer in `listing`.
    pub fn clear_if_stale(&mut self, place: &Path, listing: &Listing) {
        let sizes = listing.values().map(State::size).filter(|size| *size <= MAX_FILE_BYTES);
        let (path, room) = (place.join(FILE), 2 * sizes.sum::<u64>() + SLACK_BYTES);
        if path.metadata().is_ok_and(|kept| kept.len() > room) && fs::remove_file(path).is_ok() {
            self.0.clear();
        }
    }

    /// Copies what is kept at one place, if anything is, to another.
    pub fn copy(from: &Path, to: &Path) -> Result<()> {
        match fs::copy(from.join(FILE), to.join(FILE)) {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
                Err(Error::file("write", &to.join(FILE), cause))
            }
            _ => Ok(()),
        }
    }

    /// The bytes from where this content should start. The caller checks them.
    pub fn open(&self, place: &Path, hash: u128) -> Option<File> {
        let mut kept = File::open(place.join(FILE)).ok()?;
        kept.seek(SeekFrom::Start(*self.0.get(&hash)?)).ok()?;
        Some(kept)
    }

    pub fn write(&self, output: &mut Output) -> Result<()> {
        output.list(&self.0, |output, (hash, at)| {
            output.hash(*hash).and_then(|()| output.number(*at))
        })
    }

    pub fn read(input: &mut Input) -> Result<Self> {
        let offsets = input.list(u64::MAX, |input| Ok((input.hash()?, input.number()?)))?;
        Ok(Self(offsets.into_iter().collect()))
    }
}

/// Copies all of `from`, and gives its size and hash.
pub(crate) fn copy_hashed(mut from: impl Read, to: impl Write) -> io::Result<(u64, u128)> {
    struct Hashing<W>(W, XxHash3_128);
    impl<W: Write> Write for Hashing<W> {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0.write(bytes).inspect(|&count| self.1.write(&bytes[..count]))
        }
        fn flush(&mut self) -> io::Result<()> {
            self.0.flush()
        }
    }
    let mut to = Hashing(to, XxHash3_128::new());
    Ok((io::copy(&mut from, &mut to)?, to.1.finish_128()))
}
