//! Builds a file from its pieces. The sender is not trusted: no piece may reach past the size that
//! it announced, and it must know the hash of a file in which it has had anything copied.
//!
//! Nothing that was copied may stay on the shelf. The sender could have set it among bytes of its
//! own, and the sums of the chunks of that mixture would let it guess one byte at a time.

use std::fs::File;
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, renameat};
use twox_hash::XxHash3_128;

use super::bases::{Bases, Chunk, open_sources};
use super::extents::{Span, erase, hash_span};
use super::piece::{COPY, DATA, HOLE, is_large};
use crate::error::{Error, Result};
use crate::folder;
use crate::remove::remove;
use crate::stream::Input;
use crate::trail::{Allowance, key_of};

/// A file that is about to arrive.
pub(crate) struct Arrival<'a> {
    /// The folder and the name to build it under, which nobody looks at. After a failure, the
    /// caller deletes whatever is there.
    pub draft: (BorrowedFd<'a>, &'a [u8]),
    /// Its path from the target of `bases`, and its path for messages.
    pub path: &'a [u8],
    pub shown: &'a Path,
    pub bases: &'a Bases,
    /// Opens the old version that was offered.
    pub old: &'a mut dyn FnMut() -> Option<File>,
}

pub(crate) struct Received {
    pub file: File,
    pub size: u64,
    pub hash: u128,
}

/// Writes what [`send_content`](super::send::send_content) sent. Holes and copies count against
/// `bytes` as data does.
pub(crate) fn receive_content(
    input: &mut Input,
    Arrival { draft, path, shown, bases, old }: Arrival,
    bytes: &mut Allowance,
    progress: &mut dyn FnMut(u64),
) -> Result<Received> {
    let failed = |cause| Error::file("write", shown, cause);
    let key = key_of(path);
    let size = input.number()?;
    bytes.take(size)?;
    let file = folder::create_file(draft.0, draft.1).map_err(failed)?;
    let is_resumable = is_large(size);
    let parked = is_resumable.then(|| bases.partials.park(&file, draft, key)).flatten();
    let basis = bases.offered.get(&key);
    let mut builder = Builder {
        file: &file,
        draft,
        parked,
        copied: Vec::new(),
        shown,
        progress,
        chunks: basis.map_or(&[], |basis| &basis.chunks),
        sources: basis.map(|basis| open_sources(old(), &basis.partials)).unwrap_or_default(),
        hasher: XxHash3_128::new(),
        at: 0,
        size,
    };
    let built = builder.build(input);
    let unparked = builder.unpark();
    let built = built.and_then(|hash| unparked.map(|()| hash));
    match &built {
        Ok(_) if is_resumable => bases.partials.forget(key, u64::MAX),
        Err(error) if error.is_interruption() && !builder.copied.is_empty() => {
            // The earlier partials have what is erased here, so they stay.
            let erased = builder.copied.into_iter().try_for_each(|range| erase(&file, range));
            let _ = erased.and_then(|()| bases.partials.shelve(draft.0, draft.1, key));
            // A folder above it may be kept next.
            let _ = remove(draft.0, draft.1);
        }
        Err(error) if is_resumable && error.is_interruption() => {
            bases.partials.keep(draft.0, draft.1, path)
        }
        _ => {}
    }
    built.map(|hash| Received { file, size, hash })
}

struct Builder<'a> {
    file: &'a File,
    draft: (BorrowedFd<'a>, &'a [u8]),
    /// Its path, while it is on the shelf.
    parked: Option<PathBuf>,
    copied: Vec<Range<u64>>,
    shown: &'a Path,
    progress: &'a mut dyn FnMut(u64),
    chunks: &'a [Chunk],
    sources: Vec<Option<File>>,
    hasher: XxHash3_128,
    at: u64,
    size: u64,
}

impl Builder<'_> {
    fn build(&mut self, input: &mut Input) -> Result<u128> {
        while self.at < self.size {
            let kind = input.at_most(COPY, "a kind of piece")?;
            match (kind, input.at_most(self.size - self.at, "the length of a piece")?) {
                (_, 0) => return Err(Error::protocol("an empty piece of a file")),
                (DATA, length) => self.data(input, length)?,
                (HOLE, length) => self.add(Span::Hole(length))?,
                (_, count) => self.copy(input.number()?, count)?,
            }
        }
        let hash = self.hasher.finish_128();
        if !self.copied.is_empty() && input.hash()? != hash {
            return Err(Error::mismatch(self.shown));
        }
        Ok(hash)
    }

    fn data(&mut self, input: &mut Input, length: u64) -> Result<()> {
        let end = self.at + length;
        while self.at < end {
            self.add(Span::Data(input.some(end - self.at)?))?;
        }
        Ok(())
    }

    fn copy(&mut self, first: u64, count: u64) -> Result<()> {
        let run = || self.chunks.get(first.try_into().ok()?..)?.get(..count.try_into().ok()?);
        let run = run().ok_or_else(|| Error::protocol("a copy of chunks that were not offered"))?;
        self.unpark()?;
        let start = self.at;
        let mut buffer = Vec::new();
        for &Chunk { source, length, offset } in run {
            buffer.resize(length as usize, 0);
            let source = self.sources.get(source as usize).and_then(Option::as_ref);
            if u64::from(length) > self.size - self.at
                || source.is_none_or(|source| source.read_exact_at(&mut buffer, offset).is_err())
            {
                return Err(Error::mismatch(self.shown));
            }
            self.add(Span::Data(&buffer))?;
        }
        self.copied.push(start..self.at);
        Ok(())
    }

    fn unpark(&mut self) -> Result<()> {
        let Some(parked) = self.parked.take() else { return Ok(()) };
        let moved = renameat(CWD, &parked, self.draft.0, self.draft.1);
        let _ = self.file.unlock();
        moved.map_err(|cause| Error::file("write", self.shown, cause))
    }

    fn add(&mut self, span: Span) -> Result<()> {
        let written = match span {
            Span::Data(bytes) => self.file.write_all_at(bytes, self.at),
            Span::Hole(length) => self.file.set_len(self.at + length),
        };
        written.map_err(|cause| Error::file("write", self.shown, cause))?;
        hash_span(&mut self.hasher, span);
        self.at += span.length();
        (self.progress)(span.length());
        Ok(())
    }
}
