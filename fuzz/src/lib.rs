//! What the targets share.

/// An input whose first byte says how the rest is split on its way to a decoder.
pub fn split(input: &[u8]) -> (&[u8], std::slice::Chunks<'_, u8>) {
    let (size, bytes) = input.split_first().unwrap_or((&0, &[]));
    (bytes, bytes.chunks(usize::from(size % 32) + 1))
}
