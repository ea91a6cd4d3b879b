//! One direction of a transfer: a greeting, then compressed and checksummed blocks of values.

mod input;
mod output;

pub(crate) use input::Input;
pub(crate) use output::Output;

use twox_hash::XxHash3_128;

const MAGIC: [u8; 7] = *b"EVMFILE";
const VERSION: u8 = 1;
/// The most that a block holds, before compression and after.
pub(crate) const BLOCK: usize = 256 << 10;
/// Kind, length and checksum.
const HEADER: usize = 1 + 4 + 8;
/// The longest message or hint of a failure.
const MAX_FAILURE_TEXT: usize = 4096;

const PLAIN: u8 = 0;
const LZ4: u8 = 1;
/// Takes the place of whatever was to come next, even inside a file.
const FAILURE: u8 = 2;

/// Covers the block's kind and position too, so that none is lost, repeated or moved unseen.
fn checksum(position: u64, kind: u8, payload: &[u8]) -> [u8; 8] {
    (XxHash3_128::oneshot_with_seed(position << 8 | u64::from(kind), payload) as u64).to_le_bytes()
}
