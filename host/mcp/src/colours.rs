//! Taking colours, and a terminal's other escape sequences, out of a command's output.

use anstream::adapter::StripBytes;

const ESCAPE: u8 = 0x1b;

/// The library sees only the sequences, since it would also drop NUL and bytes that are not UTF-8.
#[derive(Default)]
pub struct Uncoloured {
    /// There from an escape until the next text, which may come in a later piece.
    sequence: Option<StripBytes>,
}

impl Uncoloured {
    pub fn next(&mut self, bytes: &[u8]) -> Vec<u8> {
        if self.sequence.is_none() && !bytes.contains(&ESCAPE) {
            return bytes.into();
        }
        bytes.iter().copied().filter(|&byte| self.is_text(byte)).collect()
    }

    fn is_text(&mut self, byte: u8) -> bool {
        if byte == ESCAPE {
            self.sequence.get_or_insert_default();
        }
        let Some(sequence) = &mut self.sequence else { return true };
        // A sequence that is never closed must not hide all that follows its line.
        let is_text = byte == b'\n' || sequence.strip_next(&[byte]).next().is_some();
        if is_text {
            self.sequence = None;
        }
        is_text
    }
}
