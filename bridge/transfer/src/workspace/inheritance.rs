//! Passing a record on to a copy of its sandbox.

use std::fs::File;
use std::path::{Path, PathBuf};

use super::contents::Contents;
use super::handle::Workspace;
use super::record::Record;
use crate::error::Result;
use crate::folder;

/// A record that no sync or pull can change for as long as this exists. A copy of the sandbox made
/// meanwhile has all that the record says was sent; otherwise a pull would take some for deleted.
pub struct HeldRecord {
    _lock: File,
    record: Record,
    place: PathBuf,
}

impl Workspace<'_> {
    /// Waits until no other process uses the record. None if there is no record.
    pub fn hold_record(&self) -> Result<Option<HeldRecord>> {
        if !self.place.exists() {
            return Ok(None);
        }
        let (lock, record) = self.open_record()?;
        Ok(Some(HeldRecord { _lock: lock, record, place: self.place.into() }))
    }
}

impl HeldRecord {
    /// Makes it the record at `place` too, which is that of a new copy of the sandbox.
    pub fn copy_to(&self, place: &Path) -> Result<()> {
        folder::make_private(place)?;
        Contents::copy(&self.place, place)?;
        self.record.save(place)
    }
}
