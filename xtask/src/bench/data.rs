//! Files to send, which nothing can compress, and the check that they arrived.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use super::programs::printed;

/// Prints one checksum for the names and bytes of all files under the current folder.
pub const CHECKSUM: &str = "find . -type f -print0 | LC_ALL=C sort -z | xargs -0 cksum | cksum";

pub fn random(length: usize) -> Result<Vec<u8>> {
    let mut bytes = vec![0; length];
    File::open("/dev/urandom")?.read_exact(&mut bytes)?;
    Ok(bytes)
}

/// Files of 4 KiB, a hundred to a folder. The first is `folder-0/file-0`.
pub fn make_tree(root: &Path, count: usize) -> Result<()> {
    for index in 0..count {
        let folder = root.join(format!("folder-{}", index / 100));
        fs::create_dir_all(&folder)?;
        fs::write(folder.join(format!("file-{index}")), random(4 << 10)?)?;
    }
    Ok(())
}

/// Demands that each command, which runs [`CHECKSUM`] in a copy, finds the files of `original`.
pub fn check_copies(original: &Path, copies: impl IntoIterator<Item = Command>) -> Result<()> {
    let expected = printed(Command::new("sh").args(["-c", CHECKSUM]).current_dir(original))?;
    for mut copy in copies {
        ensure!(printed(&mut copy)? == expected, "{copy:?} found other files than were sent");
    }
    Ok(())
}
