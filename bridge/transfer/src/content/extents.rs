//! Reads a file without reading its holes.

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use rustix::fs::{SeekFrom, seek};
use rustix::io::Errno;
use twox_hash::XxHash3_128;

use crate::error::Error;
use crate::stream::BLOCK;

/// A file of up to this size is not asked for its holes, which could save next to nothing.
const TINY: u64 = 16 << 10;
/// How much is copied between two looks at whether the copy is still wanted.
const STEP_BYTES: u64 = 64 << 20;

static ZEROS: [u8; 16 << 10] = [0; 16 << 10];

pub(crate) fn shrank(path: &Path) -> Error {
    Error::new(
        format_args!("{} shrank while it was being read", path.display()),
        "stop what writes to it, or exclude it, then try again",
    )
}

pub(super) enum Extent {
    Data(Range<u64>),
    Hole(u64),
}

/// The first `size` bytes of a file. Whatever the system does not call a hole is data, so a file
/// that has shrunk fails when it is read.
pub(super) fn extents(file: &File, size: u64) -> impl Iterator<Item = Extent> {
    find_extents(file, size, size > TINY)
}

fn find_extents(file: &File, size: u64, seeks_holes: bool) -> impl Iterator<Item = Extent> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let start = at;
        if start == size {
            return None;
        }
        let hole = seeks_holes.then(|| seek(file, SeekFrom::Hole(start)).ok()).flatten();
        at = hole.unwrap_or(size).min(size);
        if at > start {
            return Some(Extent::Data(start..at));
        }
        at = match seek(file, SeekFrom::Data(start)) {
            Err(Errno::NXIO) => file.metadata().map_or(start, |found| found.len()),
            other => other.unwrap_or(start),
        }
        .min(size);
        if at > start {
            return Some(Extent::Hole(at - start));
        }
        at = size.min(start + BLOCK as u64);
        Some(Extent::Data(start..at))
    })
}

#[derive(Clone, Copy)]
pub(crate) enum Span<'a> {
    Data(&'a [u8]),
    Hole(u64),
}

impl Span<'_> {
    pub fn length(self) -> u64 {
        match self {
            Self::Data(bytes) => bytes.len() as u64,
            Self::Hole(length) => length,
        }
    }
}

/// The hash of the first `size` bytes of a file, which `show` sees in order.
pub(crate) fn hash_file(file: &File, size: u64, mut show: impl FnMut(Span)) -> io::Result<u128> {
    let mut hasher = XxHash3_128::new();
    let mut add = |span: Span| {
        hash_span(&mut hasher, span);
        show(span);
    };
    let mut buffer = vec![0; size.min(BLOCK as u64) as usize];
    for extent in extents(file, size) {
        match extent {
            Extent::Hole(length) => add(Span::Hole(length)),
            Extent::Data(range) => range.clone().step_by(BLOCK).try_for_each(|at| {
                let bytes = &mut buffer[..(range.end - at).min(BLOCK as u64) as usize];
                file.read_exact_at(bytes, at).map(|()| add(Span::Data(bytes)))
            })?,
        }
    }
    Ok(hasher.finish_128())
}

/// A hole counts as its zeros, so a file has one hash however it is stored.
pub(super) fn hash_span(hasher: &mut XxHash3_128, span: Span) {
    match span {
        Span::Data(bytes) => hasher.write(bytes),
        Span::Hole(length) => (0..length)
            .step_by(ZEROS.len())
            .for_each(|at| hasher.write(&ZEROS[..(length - at).min(ZEROS.len() as u64) as usize])),
    }
}

/// Copies an unread file, which was `found`, into an empty one. It leaves holes as holes, and
/// returns how many bytes were not. `go_on` fails to stop it.
pub fn copy_sparse(
    mut from: &File,
    mut to: &File,
    found: &Metadata,
    go_on: impl Fn() -> io::Result<()>,
) -> io::Result<u64> {
    let copy = |from: &File, mut to: &File, length: u64| {
        (0..length).step_by(STEP_BYTES as usize).try_fold(0, |sum, done| {
            go_on()?;
            // This is `copy_file_range`, which makes a reflink where the file system has them.
            io::Result::Ok(sum + io::copy(&mut from.take(STEP_BYTES.min(length - done)), &mut to)?)
        })
    };
    if found.blocks() * 512 >= found.len() {
        return copy(from, to, found.len());
    }
    let mut copied = 0;
    for extent in find_extents(from, found.len(), true) {
        let Extent::Data(range) = extent else { continue };
        from.seek(io::SeekFrom::Start(range.start))?;
        to.seek(io::SeekFrom::Start(range.start))?;
        copied += copy(from, to, range.end - range.start)?;
    }
    to.set_len(found.len())?;
    Ok(copied)
}

/// Takes the bytes of `range` out of a file. Where no hole can be made, all after them go too.
pub(super) fn erase(file: &File, range: Range<u64>) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{FallocateFlags, fallocate};
        let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        if fallocate(file, hole, range.start, range.end - range.start).is_ok() {
            return Ok(());
        }
    }
    file.set_len(range.start.min(file.metadata()?.len()))
}
