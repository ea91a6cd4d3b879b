//! Output as text for the 0.1 `/exec`: exact where it is UTF-8, however it was split.

/// What ends a result that is over its cap.
const MARKER: &str = "\n[output truncated]\n";

/// One stream's text so far, up to a cap in bytes.
pub struct Text {
    kept: String,
    cap: usize,
    pub truncated: bool,
    /// The first bytes of a character whose last have yet to come.
    unfinished: Vec<u8>,
}

impl Text {
    pub fn new(cap: usize) -> Self {
        Self { kept: String::new(), cap, truncated: false, unfinished: Vec::new() }
    }

    /// Adds bytes, and returns the text that they complete, kept or not.
    pub fn push(&mut self, bytes: &[u8], last: bool) -> String {
        self.unfinished.extend_from_slice(bytes);
        let tail = self.unfinished.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let may_go_on = !last && str::from_utf8(tail).is_err_and(|it| it.error_len().is_none());
        let whole = self.unfinished.len() - if may_go_on { tail.len() } else { 0 };
        let text = String::from_utf8_lossy(&self.unfinished[..whole]).into_owned();
        self.unfinished.drain(..whole);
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
        let parts: [&[u8]; 7] =
            [b"a", b"\0", "é".as_bytes(), "🦀".as_bytes(), b"\xff", b"\xf0\x9f", b"\x80"];
        for seed in 0..2_000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let bytes: Vec<u8> =
                (0..rng.usize(..20)).flat_map(|_| parts[rng.usize(..7)]).copied().collect();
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
