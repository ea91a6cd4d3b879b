//! Room that is held back on the state folder's disk, so that records can be written once it fills.

use std::fs::{self, File};
use std::path::Path;

use rustix::fs::{FallocateFlags, fallocate, statvfs};

const NAME: &str = "reserve";
const MOST_BYTES: u64 = 16 << 20;
/// It grows to no more than one part in this many of the free space.
const PARTS: u64 = 8;

/// Makes the reserve, or makes up what was spent of it, as far as there is room.
pub fn keep(state_dir: &Path) {
    let path = state_dir.join(NAME);
    let held = fs::metadata(&path).map_or(0, |it| it.len());
    let free = || statvfs(state_dir).map_or(0, |it| it.f_bavail.saturating_mul(it.f_frsize));
    let wanted = if held < MOST_BYTES { MOST_BYTES.min(free() / PARTS) } else { 0 };
    if wanted > held
        && let Ok(file) = File::options().create(true).append(true).open(&path)
    {
        let _ = fallocate(&file, FallocateFlags::empty(), 0, wanted);
    }
}

/// Gives half of it back to the disk, which may fill again before anything is deleted.
pub fn spend(state_dir: &Path) {
    if let Ok(file) = File::options().write(true).open(state_dir.join(NAME)) {
        let _ = file.metadata().and_then(|it| file.set_len(it.len() / 2));
    }
}
