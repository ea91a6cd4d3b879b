//! Spells a file out in pieces.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use twox_hash::XxHash3_128;

use super::extents::{Extent, Span, extents, hash_span, shrank};
use super::piece::{COPY, DATA, HOLE};
use super::signature::Signature;
use crate::error::{Error, Result};
use crate::stream::Output;

/// After this much that took no room in the stream, what is held is sent. So the receiver works
/// meanwhile, and a transfer that was stopped finds out.
const MAX_UNSENT: u64 = 8 << 20;

/// Sends `size` bytes, shows them to `progress` in order, and gives their hash. So a file that grows
/// meanwhile, such as a log, is sent as far as it went when it was opened.
pub(crate) fn send_content(
    output: &mut Output,
    (file, size): (&File, u64),
    signature: Option<&Signature>,
    path: &Path,
    progress: &mut dyn FnMut(Span),
) -> Result<u128> {
    output.number(size)?;
    let hasher = XxHash3_128::new();
    let mut sender = Sender { output, file, path, progress, hasher, unsent: 0, has_copied: false };
    // Of chunks that are alike, the first is named.
    let sums = signature.iter().flat_map(|signature| signature.sums.iter().enumerate().rev());
    let numbers = sums.map(|(number, sum)| (*sum, number)).collect();
    for extent in extents(file, size) {
        match (extent, signature) {
            (Extent::Hole(length), _) => sender.hole(length)?,
            (Extent::Data(range), Some(signature)) => sender.chunks(range, signature, &numbers)?,
            (Extent::Data(range), None) => {
                sender.begin(DATA, range.end - range.start)?;
                sender.bytes(range)?;
            }
        }
    }
    let hash = sender.hasher.finish_128();
    if sender.has_copied {
        output.hash(hash)?;
    }
    Ok(hash)
}

struct Sender<'a, 'output> {
    output: &'a mut Output<'output>,
    file: &'a File,
    path: &'a Path,
    progress: &'a mut dyn FnMut(Span),
    hasher: XxHash3_128,
    unsent: u64,
    has_copied: bool,
}

impl Sender<'_, '_> {
    fn bytes(&mut self, mut range: Range<u64>) -> Result<()> {
        while !range.is_empty() {
            let space = self.output.space();
            let count = (range.end - range.start).min(space.len() as u64) as usize;
            let read = self.file.read_exact_at(&mut space[..count], range.start);
            read.map_err(|cause| unreadable(self.path, cause))?;
            self.hasher.write(&space[..count]);
            (self.progress)(Span::Data(&space[..count]));
            self.output.advance(count)?;
            range.start += count as u64;
        }
        Ok(())
    }

    fn hole(&mut self, length: u64) -> Result<()> {
        self.begin(HOLE, length)?;
        self.skipped(length)?;
        hash_span(&mut self.hasher, Span::Hole(length));
        (self.progress)(Span::Hole(length));
        Ok(())
    }

    fn chunks(
        &mut self,
        mut range: Range<u64>,
        signature: &Signature,
        numbers: &HashMap<u64, usize>,
    ) -> Result<()> {
        let mut buffer = Vec::new();
        let mut run = 0..0;
        while !range.is_empty() {
            let chunks = signature.cut(self.file, range.clone(), &mut buffer);
            for chunk in chunks.map_err(|cause| unreadable(self.path, cause))? {
                let sum = signature.sum(chunk);
                let length = chunk.len() as u64;
                let goes_on = signature.sums.get(run.end) == Some(&sum);
                match if goes_on { Some(run.end) } else { numbers.get(&sum).copied() } {
                    Some(number) => {
                        if !goes_on || self.unsent + length >= MAX_UNSENT {
                            self.copy(std::mem::replace(&mut run, number..number))?;
                        }
                        run.end += 1;
                        self.skipped(length)?;
                    }
                    None => {
                        self.copy(std::mem::take(&mut run))?;
                        self.begin(DATA, length)?;
                        self.output.raw(chunk)?;
                    }
                }
                self.hasher.write(chunk);
                (self.progress)(Span::Data(chunk));
                range.start += length;
            }
        }
        self.copy(run)
    }

    fn copy(&mut self, run: Range<usize>) -> Result<()> {
        if run.is_empty() {
            return Ok(());
        }
        self.has_copied = true;
        self.begin(COPY, run.len() as u64)?;
        self.output.number(run.start as u64)
    }

    fn begin(&mut self, kind: u64, length: u64) -> Result<()> {
        self.output.number(kind)?;
        self.output.number(length)
    }

    fn skipped(&mut self, length: u64) -> Result<()> {
        self.unsent += length;
        if self.unsent < MAX_UNSENT {
            return Ok(());
        }
        self.unsent = 0;
        self.output.release()
    }
}

fn unreadable(path: &Path, cause: io::Error) -> Error {
    match cause.kind() {
        ErrorKind::UnexpectedEof => shrank(path),
        _ => Error::file("read", path, cause),
    }
}
