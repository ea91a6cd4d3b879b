//! Output as text for the 0.1 `/exec`: exact where it is UTF-8, however it was split.

/// What ends a result that is over its cap.
const MARKER: &str = "\n[output truncated]\n";

/// One stream's text so far, up to a cap in bytes.
pub struct Text {
    kept: String,
    cap: usize,
    pub truncated: bool,
    decoder: encoding_rs::Decoder,
}

impl Text {
    pub fn new(cap: usize) -> Self {
        let decoder = encoding_rs::UTF_8.new_decoder_without_bom_handling();
        Self { kept: String::new(), cap, truncated: false, decoder }
    }

    /// Adds bytes, and returns the text that they complete, kept or not.
    pub fn push(&mut self, bytes: &[u8], last: bool) -> String {
        let most = self.decoder.max_utf8_buffer_length(bytes.len()).expect("a piece is small");
        let mut text = String::with_capacity(most);
        let _ = self.decoder.decode_to_string(bytes, &mut text, last);
        if !self.truncated {
            let fits = text.floor_char_boundary(self.cap - self.kept.len());
            self.kept.push_str(&text[..fits]);
            self.truncated = fits < text.len();
        }
        text
    }

    pub fn into_result(self) -> String {
        if self.truncated { self.kept + MARKER } else { self.kept }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_the_same_however_the_bytes_are_split_and_a_cap_is_marked() {
        let parts: [&[u8]; 8] = [
            b"a",
            b"\0",
            "é".as_bytes(),
            "🦀".as_bytes(),
            b"\xff",
            b"\xf0\x9f",
            b"\x80",
            b"\xef\xbb\xbf",
        ];
        for seed in 0..2_000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let bytes: Vec<u8> =
                (0..rng.usize(..20)).flat_map(|_| parts[rng.usize(..8)]).copied().collect();
            let cap = rng.usize(..80);
            let mut text = Text::new(cap);
            let mut live: String =
                bytes.chunks(rng.usize(1..6)).map(|it| text.push(it, false)).collect();
            live += &text.push(&[], true);
            assert_eq!(live, String::from_utf8_lossy(&bytes), "seed {seed}");
            if live.len() > cap {
                live = format!("{}{MARKER}", &live[..live.floor_char_boundary(cap)]);
            }
            assert_eq!(text.into_result(), live, "seed {seed}");
        }
    }
}
