//! `background.json`: how to reach the background bridge. Only its owner can read it.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::variables::Settings;

/// A bridge that serves at an address of an earlier format speaks an earlier protocol, and is replaced.
pub const FORMAT: u32 = 2;
const NAME: &str = "background.json";

#[derive(Clone, Serialize, Deserialize)]
pub struct Address {
    pub format: u32,
    pub url: String,
    pub token: String,
    /// What it was started with.
    #[serde(default)]
    pub settings: Settings,
}

/// Whether a background bridge has ever been started on this folder.
pub fn has_served(folder: &Path) -> bool {
    folder.join(NAME).exists()
}

impl Address {
    pub fn read(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(NAME);
        let known = fs::read(&path).ok().and_then(|it| serde_json::from_slice::<Self>(&it).ok());
        if known.as_ref().is_some_and(|address| address.format > FORMAT) {
            bail!("{} was written by a later version of host-harness", path.display());
        }
        Ok(known)
    }

    /// Writes over the old one in a single call, which needs no free space. Spaces fill what is left.
    pub fn write(&self, folder: &Path) -> Result<()> {
        let path = folder.join(NAME);
        let text = serde_json::to_string(self)?;
        let opened =
            File::options().write(true).create(true).truncate(false).mode(0o600).open(&path);
        let written = opened.and_then(|mut file| {
            let mut bytes = text.into_bytes();
            bytes.resize(bytes.len().max(file.metadata()?.len() as usize), b' ');
            file.write_all(&bytes)
        });
        written.with_context(|| format!("{} can't be written", path.display()))
    }
}
