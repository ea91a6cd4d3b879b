//! The history of a workspace: recording each step in the sandbox, reading steps back on the host,
//! and putting one in place again.
//!
//! A *chain* of steps is two logs that only grow. One has each step's listing: all of the workspace
//! for the first, and what changed for the others. The other has the chunks of the files, each once.
//! `docs/internals/transfer-format.md` has the format.

mod chunks;
mod entry;
#[cfg(target_os = "linux")]
mod mapped;
#[cfg(target_os = "linux")]
mod memory;
mod plan;
mod recorded;
#[cfg(target_os = "linux")]
mod recorder;
mod restore;
#[cfg(target_os = "linux")]
mod rule;
#[cfg(target_os = "linux")]
mod segment;
mod stand_in;
#[cfg(target_os = "linux")]
mod survey;
#[cfg(target_os = "linux")]
mod tracked;

pub use entry::HOST_FOLDERS;
pub use plan::Restored;
pub use recorded::{Logs, Point, Recorded};
#[cfg(target_os = "linux")]
pub use recorder::{Look, Recorder};
pub use restore::restore;
#[cfg(target_os = "linux")]
pub use segment::Segment;
pub use stand_in::Past;
#[cfg(target_os = "linux")]
pub use tracked::paths_in_index;
