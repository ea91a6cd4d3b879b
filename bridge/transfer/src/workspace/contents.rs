//! The content of the files that were sent or pulled, which is the base when both sides edit them.
//! It is one file that grows at its end, and the record says where each content starts.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::Path;

use super::listing::{Listing, State};
use super::tree::Tree;
use crate::content::{Span, hash_file};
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
    /// Lets `work` add to what is kept at `place`. If that can't be written, nothing is added.
    pub fn append<T>(&mut self, place: &Path, work: impl FnOnce(&mut Appender) -> T) -> Result<T> {
        let path = place.join(FILE);
        let failed = |cause| Error::file("write", &path, cause);
        let mut file = File::options().create(true).append(true).open(&path).map_err(failed)?;
        let start = file.seek(SeekFrom::End(0)).map_err(failed)?;
        if start == 0 {
            // The file may have been swept, and the record has outlasted it.
            self.0.clear();
        }
        let file = BufWriter::with_capacity(BLOCK, file);
        let mut appender = Appender { contents: self, file, end: start, written: Ok(()) };
        let value = work(&mut appender);
        let written = appender.written.and_then(|()| appender.file.flush());
        if written.is_err() {
            self.0.retain(|_, at| *at < start);
        }
        written.map(|()| value).map_err(failed)
    }

    /// Forgets everything if most of it is no longer in `listing`, and says whether it did.
    pub fn clear_if_stale(&mut self, place: &Path, listing: &Listing) -> bool {
        let sizes = listing.values().map(State::size).filter(|size| *size <= MAX_FILE_BYTES);
        let path = place.join(FILE);
        let room = 2 * sizes.sum::<u64>() + SLACK_BYTES;
        let is_stale = path.metadata().is_ok_and(|kept| kept.len() > room);
        let is_cleared = is_stale && fs::remove_file(path).is_ok();
        if is_cleared {
            self.0.clear();
        }
        is_cleared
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

pub(crate) struct Appender<'a> {
    contents: &'a mut Contents,
    file: BufWriter<File>,
    end: u64,
    written: io::Result<()>,
}

impl Appender<'_> {
    /// Adds the files among `entries` that are not kept yet, if `tree` still has them as listed.
    pub fn add<'a>(
        &mut self,
        tree: &mut Tree,
        entries: impl Iterator<Item = (&'a Vec<u8>, &'a State)>,
    ) -> Result<()> {
        for (name, state) in entries {
            if !self.lacks(state) {
                continue;
            }
            let (file, stat) = match tree.open_file(name) {
                Ok(Some(opened)) => opened,
                Err(error) if !error.is_denied() => return Err(error),
                _ => continue,
            };
            let start = self.end;
            let size = state.size().min(stat.st_size as u64);
            match hash_file(&file, size, |span| self.write(span)) {
                Ok(hash) => _ = self.contents.0.insert(hash, start),
                // It has shrunk, so it is no longer as listed.
                Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => {}
                Err(cause) => return tree.check("read", name, Err(cause)),
            }
        }
        Ok(())
    }

    /// Adds the file that was `listed` while `send` reads it, which spares a reading of its own.
    /// `send` shows all of the content to its argument, and says what that was.
    pub fn add_while(
        &mut self,
        listed: &State,
        send: impl FnOnce(&mut dyn FnMut(Span)) -> Result<Option<State>>,
    ) -> Result<Option<State>> {
        if !self.lacks(listed) {
            return send(&mut |_| {});
        }
        let start = self.end;
        let sent = send(&mut |span| self.write(span))?;
        self.contents.0.extend(sent.iter().filter_map(|it| Some((it.content()?.1, start))));
        Ok(sent)
    }

    fn lacks(&self, state: &State) -> bool {
        let is_lacking =
            |(size, hash)| size <= MAX_FILE_BYTES && !self.contents.0.contains_key(&hash);
        self.written.is_ok() && state.content().is_some_and(is_lacking)
    }

    fn write(&mut self, span: Span) {
        self.end += span.length();
        if self.written.is_ok() {
            self.written = match span {
                Span::Data(bytes) => self.file.write_all(bytes),
                Span::Hole(_) => {
                    self.file.flush().and_then(|()| self.file.get_ref().set_len(self.end))
                }
            };
        }
    }
}
