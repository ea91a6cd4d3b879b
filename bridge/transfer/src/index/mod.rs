//! Remembers the hashes of a tree's files, so that one which has not changed is not read again.
//!
//! As in git's index, a file is known by its inode, size, time of modification and time of change.
//! No program can set the last, so an edit shows even if it keeps the others. But that time moves in
//! ticks, and a second edit in the same tick would not show: a hash is remembered only if the file
//! was read after its tick was over.

mod hashes;
mod table;

pub(crate) use hashes::Index;
#[cfg(target_os = "linux")]
pub(crate) use {
    hashes::{settled_stamp, stamp},
    table::Stamp,
};
