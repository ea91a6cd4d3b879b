//! The layout of a stream.

use twox_hash::XxHash3_128;

pub(super) const MAGIC: [u8; 7] = *b"EVMFILE";

/// The byte that follows those.
pub(crate) mod version {
    /// A file in the state folder.
    pub const STORED: u8 = 1;
    /// A push or a pull.
    pub const MAPPINGS: u8 = 3;
    /// A conversation about a workspace.
    pub const WORKSPACE: u8 = 4;
    /// One in which the sandbox reads every file anew, and leaves out of a selection what is no work.
    pub const REVIEW: u8 = 5;
    /// The listing of a step of a history, or a restore of one.
    pub const HISTORY: u8 = 6;
}

/// The most that a block holds, before compression and after.
pub(crate) const BLOCK: usize = 256 << 10;
/// Kind, length and checksum.
pub(super) const HEADER: usize = 1 + 4 + 8;
/// The longest message or hint of a failure.
pub(super) const MAX_FAILURE_TEXT: usize = 4096;

pub(super) const PLAIN: u8 = 0;
pub(super) const LZ4: u8 = 1;
/// Takes the place of whatever was to come next, even inside a file.
pub(super) const FAILURE: u8 = 2;
/// A failure after which the host sends files whole.
pub(super) const MISMATCH: u8 = 3;

/// Covers the block's kind and position too, so that none is lost, repeated or moved unseen.
pub(super) fn checksum(position: u64, kind: u8, payload: &[u8]) -> [u8; 8] {
    (XxHash3_128::oneshot_with_seed(position << 8 | u64::from(kind), payload) as u64).to_le_bytes()
}
