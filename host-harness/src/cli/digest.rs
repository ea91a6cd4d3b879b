//! Short names for what may be long.

use sha2::{Digest, Sha256};

/// 32 hex digits that stand for these parts, in this order.
pub fn of(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut digest = Sha256::new();
    for part in parts {
        digest.update((part.as_ref().len() as u64).to_le_bytes());
        digest.update(part);
    }
    format!("{:.32x}", digest.finalize())
}
