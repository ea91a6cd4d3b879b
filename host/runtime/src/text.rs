//! Output as text, for JSON: whole characters only, and a cap that is never silent.

/// The most of one stream that a JSON result holds, counted as JSON writes it. Both streams
/// together stay well inside the longest line that the host reads.
pub const CAPTURE_BYTES: usize = 32 << 20;

/// Decodes UTF-8 that may be split anywhere, and replaces what is not UTF-8.
#[derive(Debug)]
pub struct Utf8Decoder {
    decoder: encoding_rs::Decoder,
    replaced: bool,
}

impl Default for Utf8Decoder {
    fn default() -> Self {
        Self { decoder: encoding_rs::UTF_8.new_decoder_without_bom_handling(), replaced: false }
    }
}

impl Utf8Decoder {
    /// Appends the whole characters of what has come so far to `text`.
    pub fn push(&mut self, bytes: &[u8], text: &mut String) {
        self.decode(bytes, text, false);
    }

    /// Ends the input, in the middle of a character if need be.
    pub fn finish(&mut self, text: &mut String) {
        self.decode(&[], text, true);
        self.decoder = Self::default().decoder;
    }

    fn decode(&mut self, bytes: &[u8], text: &mut String, last: bool) {
        // Not into `text` itself, all of whose spare pages the decoder would touch at each call.
        let room = self.decoder.max_utf8_buffer_length(bytes.len()).unwrap_or(usize::MAX);
        let mut decoded = String::with_capacity(room);
        self.replaced |= self.decoder.decode_to_string(bytes, &mut decoded, last).2;
        text.push_str(&decoded);
    }
}

/// One stream of a result. The pieces that `push` and `finish` return add up to its text, so what
/// was shown live is always how the result begins.
#[derive(Debug)]
pub struct TextCapture {
    decoder: Utf8Decoder,
    text: String,
    room: usize,
    total_bytes: u64,
    truncated: bool,
}

impl Default for TextCapture {
    fn default() -> Self {
        Self::with_cap(CAPTURE_BYTES)
    }
}

impl TextCapture {
    pub fn with_cap(cap: usize) -> Self {
        Self {
            decoder: Utf8Decoder::default(),
            text: String::new(),
            room: cap,
            total_bytes: 0,
            truncated: false,
        }
    }

    pub fn push(&mut self, bytes: &[u8]) -> &str {
        let start = self.text.len();
        self.total_bytes += bytes.len() as u64;
        if !self.truncated {
            self.decoder.push(bytes, &mut self.text);
            self.enforce_cap(start);
        }
        &self.text[start..]
    }

    pub fn finish(&mut self) -> &str {
        let start = self.text.len();
        match self.truncated {
            true => {
                self.text +=
                    &format!("\n[output truncated: the command wrote {} bytes]\n", self.total_bytes)
            }
            false => self.decoder.finish(&mut self.text),
        }
        &self.text[start..]
    }

    fn enforce_cap(&mut self, start: usize) {
        let added = &self.text[start..];
        if let Some(room) = self.room.checked_sub(json_length(added)) {
            self.room = room;
            return;
        }
        let mut used = 0;
        let fits = added.split_inclusive(|_| true).take_while(|character| {
            used += json_length(character);
            used <= self.room
        });
        let end = start + fits.map(str::len).sum::<usize>();
        self.text.truncate(end);
        self.truncated = true;
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn is_truncated(&self) -> bool {
        self.truncated
    }

    /// Whether anything that was not UTF-8 was replaced.
    pub fn is_lossy(&self) -> bool {
        self.decoder.replaced
    }

    /// How many bytes the command wrote, kept or not.
    pub fn total_bytes(&self) -> u64 {
        self.total_bytes
    }
}

/// The bytes that `text` takes in a JSON string, in which the worker escapes U+2028 and U+2029 too.
fn json_length(text: &str) -> usize {
    let lengths = text.bytes().map(|byte| match byte {
        b'"' | b'\\' | b'\n' | b'\r' | b'\t' | 8 | 12 => 2,
        0..0x20 => 6,
        _ => 1,
    });
    let separators = text.matches('\u{2028}').count() + text.matches('\u{2029}').count();
    lengths.sum::<usize>() + 3 * separators
}

#[cfg(test)]
mod tests {
    use super::*;

    fn capture(seed: u64, cap: usize) -> (Vec<u8>, TextCapture) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let pieces: [&[u8]; 8] =
            [b"a", b"\0", b"\n", "é".as_bytes(), "😀".as_bytes(), b"\xff", b"\xf0\x9f", b"\x80"];
        let bytes: Vec<u8> =
            (0..rng.usize(..30)).flat_map(|_| pieces[rng.usize(..8)]).copied().collect();
        let mut capture = TextCapture::with_cap(cap);
        let mut live = String::new();
        bytes.chunks(rng.usize(1..6)).for_each(|chunk| live += capture.push(chunk));
        live += capture.finish();
        assert_eq!(live, capture.text(), "seed {seed}");
        (bytes, capture)
    }

    #[test]
    fn splitting_changes_nothing() {
        for seed in 0..2000 {
            let (bytes, capture) = capture(seed, usize::MAX);
            assert_eq!(capture.text(), String::from_utf8_lossy(&bytes), "seed {seed}");
            assert_eq!(capture.is_lossy(), str::from_utf8(&bytes).is_err());
        }
    }

    #[test]
    fn a_line_separator_counts_as_its_escape_and_a_byte_order_mark_is_kept() {
        let mut capture = TextCapture::with_cap(20);
        assert_eq!(
            capture.push("\u{feff}\u{2028}\u{2029}\u{2028}".as_bytes()),
            "\u{feff}\u{2028}\u{2029}"
        );
    }

    #[test]
    fn a_capped_capture_is_the_beginning_and_a_marker() {
        let mut truncated = 0;
        for seed in 0..2000 {
            let (bytes, capture) = capture(seed, 40);
            let Some((kept, marker)) = capture.text().split_once("\n[output truncated") else {
                assert!(!capture.is_truncated());
                continue;
            };
            truncated += 1;
            assert!(capture.is_truncated() && marker.contains(&format!(" {} bytes", bytes.len())));
            assert!(String::from_utf8_lossy(&bytes).starts_with(kept), "seed {seed}");
            assert!((35..=40).contains(&(serde_json::to_string(kept).unwrap().len() - 2)));
        }
        assert!(truncated > 500);
    }
}
