//! The host's end of a restore: what turns one step into another, and the sending of that.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Write};
use std::ops::Range;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::chunks::damaged;
use super::entry::Entry;
use super::recorded::{Logs, READ_BYTES, Recorded};
use crate::draft::Scratch;
use crate::error::{Error, Result};
use crate::folder;
use crate::sandbox::Sandbox;
use crate::stream::{BLOCK, Input, Output, version};
use crate::trail::as_bytes;
use crate::workspace::listing::{has_git, is_within_any, split, steps, to_path};

/// Two extents with no more than this between them are fetched together.
const GAP_BYTES: u64 = 256 << 10;

/// What a restore did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Restored {
    /// The files and links that were put back as they were.
    pub written: Vec<PathBuf>,
    /// Those that were not there at that step.
    pub deleted: Vec<PathBuf>,
    /// What the history leaves out or could not read, and which stays as it is.
    pub left_alone: Vec<PathBuf>,
    /// The same, but a file or a link now has the place of a folder around it. That folder has been
    /// given a name that begins `displaced-`.
    pub displaced: Vec<PathBuf>,
    /// What was there at that step and is not now, and which the history does not have.
    pub not_restored: Vec<PathBuf>,
}

pub(super) struct Plan {
    /// What each path is to be. The folders around each are among them, for the sake of their modes.
    pub changes: BTreeMap<Vec<u8>, Option<Entry>>,
    pub report: Restored,
}

impl Plan {
    pub fn new(present: &Recorded, wanted: &Recorded) -> Self {
        let unknown = &present.unknown() | &wanted.unknown();
        let mut changes = BTreeMap::new();
        let mut report = Restored::default();
        for path in unknown.iter().filter(|path| !is_within_any(split(path).0, &unknown)) {
            let is_taken = |folder| wanted.entries.get(folder).is_some_and(Entry::is_leaf);
            match present.entries.contains_key(path) {
                true if steps(split(path).0).any(is_taken) => report.displaced.push(to_path(path)),
                true => report.left_alone.push(to_path(path)),
                false => report.not_restored.push(to_path(path)),
            }
        }
        for path in present.differing(wanted) {
            if is_within_any(path, &unknown) {
                continue;
            }
            let entry = wanted.entries.get(path);
            if entry.is_some_and(Entry::is_leaf) {
                report.written.push(to_path(path));
            } else if present.entries.get(path).is_some_and(Entry::is_leaf) {
                report.deleted.push(to_path(path));
            }
            for folder in steps(split(path).0) {
                if !changes.contains_key(folder) {
                    changes.insert(folder.to_vec(), wanted.entries.get(folder).cloned());
                }
            }
            changes.insert(path.clone(), entry.cloned());
        }
        for paths in [&mut report.written, &mut report.deleted] {
            paths.sort_by_key(|path| has_git(as_bytes(path)));
        }
        Self { changes, report }
    }

    /// Carries it out at `root`. All content is fetched first, into a file below `scratch`, so that a
    /// history which can't be reached changes nothing.
    pub fn send(
        &self,
        (logs, chain): (&dyn Logs, u64),
        scratch: &Path,
        sandbox: &dyn Sandbox,
        root: &Path,
    ) -> Result<()> {
        folder::make_private(scratch)?;
        let scratch = Scratch::within(scratch)?;
        let contents = self.fetch(logs, chain, &scratch, sandbox)?;
        sandbox.converse(&mut |reader, writer| self.talk(&contents, root, reader, writer))
    }

    /// Gives a file that has each extent which is needed, at its own offset.
    fn fetch(
        &self,
        logs: &dyn Logs,
        chain: u64,
        scratch: &Scratch,
        sandbox: &dyn Sandbox,
    ) -> Result<File> {
        let path = scratch.path.join("contents");
        let unwritten = |cause| Error::file("write", &path, cause);
        let file = folder::create_file(scratch.folder.as_fd(), b"contents").map_err(unwritten)?;
        let mut extents = Vec::from_iter(self.changes.values().flatten().flat_map(Entry::extents));
        extents.sort_by_key(|extent| extent.start);
        let mut spans = Vec::<Range<u64>>::new();
        for extent in extents {
            match spans.last_mut().filter(|last| extent.start <= last.end + GAP_BYTES) {
                Some(last) => last.end = last.end.max(extent.end),
                None => spans.push(extent.clone()),
            }
        }
        for span in spans {
            for start in span.clone().step_by(READ_BYTES as usize) {
                if sandbox.is_stopped() {
                    return Err(Error::stopped());
                }
                let bytes = logs.contents(chain, start..span.end.min(start + READ_BYTES));
                file.write_all_at(&bytes.map_err(Error::stream)?, start).map_err(unwritten)?;
            }
        }
        File::open(&path).map_err(unwritten)
    }

    fn talk(
        &self,
        contents: &File,
        root: &Path,
        reader: &mut dyn Read,
        writer: &mut dyn Write,
    ) -> Result<()> {
        let input = &mut Input::new(reader, "sandbox", version::HISTORY);
        let output = &mut Output::speaking(writer, version::HISTORY);
        match self.write(contents, root, output) {
            Err(error) if output.is_broken() => Err(input.last_words().unwrap_or(error)),
            written => written.and_then(|()| input.flag()).map(drop),
        }
    }

    /// What is to go comes first, from the inside out. Each file is followed by its chunks.
    fn write(&self, contents: &File, root: &Path, output: &mut Output) -> Result<()> {
        let gone = self.changes.iter().rev().filter(|(_, entry)| entry.is_none());
        let present = self.changes.iter().filter(|(_, entry)| entry.is_some());
        output.bytes(as_bytes(root))?;
        output.number(self.changes.len() as u64)?;
        let mut buffer = vec![0; BLOCK];
        for (path, entry) in gone.chain(present) {
            output.bytes(path)?;
            Entry::write(entry.as_ref(), output)?;
            for extent in entry.iter().flat_map(Entry::extents) {
                for start in extent.clone().step_by(BLOCK) {
                    let bytes = &mut buffer[..(extent.end - start).min(BLOCK as u64) as usize];
                    contents.read_exact_at(bytes, start).map_err(|_| damaged())?;
                    output.raw(bytes)?;
                }
            }
        }
        output.end_turn()
    }
}
