//! What a receiver can build large files from: their old versions, and what arrived of them before.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::extents::{Extent, extents};
use super::partials::Partials;
use super::signature::{MAX_CHUNKS, Signature};
use crate::error::Result;
use crate::stream::Output;

/// A shorter chunk is not offered, since its content could be guessed from its sum.
const MIN_OFFERED: usize = 1024;

/// Where an offered chunk is.
pub(super) struct Chunk {
    /// An index into what [`open_sources`] gives.
    pub source: u32,
    pub length: u32,
    pub offset: u64,
}

/// What was offered for one file. Its sources are not held open, since there may be thousands.
pub(super) struct Basis {
    signature: Signature,
    pub chunks: Vec<Chunk>,
    pub partials: Vec<PathBuf>,
}

impl Basis {
    /// A source that can't be read to its end is offered as far as it can.
    fn add(&mut self, source: u32, file: &File, room: usize) -> Option<()> {
        let mut buffer = Vec::new();
        for extent in extents(file, file.metadata().ok()?.len()) {
            let Extent::Data(mut range) = extent else { continue };
            while !range.is_empty() {
                for chunk in self.signature.cut(file, range.clone(), &mut buffer).ok()? {
                    if self.chunks.len() == room {
                        return None;
                    }
                    if chunk.len() >= MIN_OFFERED {
                        self.signature.sums.push(self.signature.sum(chunk));
                        let length = chunk.len() as u32;
                        self.chunks.push(Chunk { source, length, offset: range.start });
                    }
                    range.start += chunk.len() as u64;
                }
            }
        }
        Some(())
    }
}

pub(super) fn open_sources(old: Option<File>, partials: &[PathBuf]) -> Vec<Option<File>> {
    [old].into_iter().chain(partials.iter().map(|path| File::open(path).ok())).collect()
}

/// The bases of the files at or below one target, by the keys of their paths from it.
pub(crate) struct Bases {
    pub partials: Partials,
    pub(super) offered: BTreeMap<u128, Basis>,
    room: usize,
}

impl Bases {
    /// `target` is absolute, and free of links.
    pub fn at(target: &Path) -> Self {
        Self { partials: Partials::at(target), offered: BTreeMap::new(), room: MAX_CHUNKS }
    }

    /// Reads `old`, and whatever arrived for that file before, so that their chunks need not travel.
    pub fn offer(&mut self, key: u128, old: Option<File>) {
        let partials: Vec<_> = self.partials.of(key).cloned().collect();
        let sources = open_sources(old, &partials);
        let sizes = sources.iter().flatten().filter_map(|file| file.metadata().ok());
        // Holes are in no chunk.
        let stored = sizes.map(|found| found.blocks() * 512);
        let signature = Signature::for_size(stored.max().unwrap_or(0));
        let mut basis = Basis { signature, chunks: Vec::new(), partials };
        for (source, file) in (0..).zip(&sources) {
            file.as_ref().and_then(|file| basis.add(source, file, self.room));
        }
        if !basis.chunks.is_empty() {
            self.room -= basis.chunks.len();
            self.offered.insert(key, basis);
        }
    }

    /// Writes what [`Signatures::read`](super::signature::Signatures::read) reads.
    pub fn write(&self, output: &mut Output) -> Result<()> {
        output.list(&self.offered, |output, (key, basis)| {
            output.hash(*key)?;
            basis.signature.write(output)
        })
    }
}
