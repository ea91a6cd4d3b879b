//! Room that is held back on the state folder's disk, so that records can be written once it fills.

use std::fs::{self, File};
use std::path::Path;

use rustix::fs::{FallocateFlags, fallocate, statvfs};

const NAME: &str = "reserve";
const BYTES: u64 = 16 << 20;
/// With less than this free, the room is of more use as it is.
const PLENTY_BYTES: u64 = 8 * BYTES;

/// Makes the reserve if it is missing and there is plenty of room.
pub fn keep(state_dir: &Path) {
    let path = state_dir.join(NAME);
    let has_plenty =
        statvfs(state_dir).is_ok_and(|it| it.f_bavail.saturating_mul(it.f_frsize) >= PLENTY_BYTES);
    if has_plenty
        && let Ok(file) = File::create_new(&path)
        && fallocate(&file, FallocateFlags::empty(), 0, BYTES).is_err()
    {
        let _ = fs::remove_file(path);
    }
}

/// Gives the room back to the disk.
pub fn spend(state_dir: &Path) {
    let _ = fs::remove_file(state_dir.join(NAME));
}
