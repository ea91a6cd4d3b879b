//! The layout of a file's content: its size, pieces that add up to that, and then its hash if any
//! piece was a copy.

/// A length, and that many bytes.
pub(super) const DATA: u64 = 0;
/// A length.
pub(super) const HOLE: u64 = 1;
/// A count of chunks, and the number of the first among those that the receiver offered.
pub(super) const COPY: u64 = 2;

/// Whether a file of this size is worth sending in parts, and resuming.
pub(crate) fn is_large(size: u64) -> bool {
    size > 1 << 20
}
