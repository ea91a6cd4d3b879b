//! Reads `tests/fixtures`, whose README says what is there.

use std::fs;
use std::path::{Path, PathBuf};

use end_to_end::raw::{HOUR, now, number};
use end_to_end::root;
use serde_json::Value;

pub fn path(name: &str) -> PathBuf {
    root().join("tests/fixtures/236a8cc").join(name)
}

pub fn bytes(name: &str) -> Vec<u8> {
    fs::read(path(name)).unwrap()
}

pub fn json(name: &str) -> Value {
    serde_json::from_slice(&bytes(name)).unwrap()
}

/// One bridge's fixtures, as if they had been written just now.
pub struct Fresh {
    folder: PathBuf,
    written_at: u64,
    now: u64,
}

impl Fresh {
    pub fn of(bridge: &str) -> Self {
        let written_at = number(&json(&format!("{bridge}/listed.json"))["leases"][0]["now"]);
        Self { folder: path(bridge), written_at, now: now() }
    }

    /// Any number that is no time from those days stays as it is.
    fn shift(&self, number: u64) -> u64 {
        let is_time = number.abs_diff(self.written_at) < 48 * HOUR;
        if is_time { number + self.now - self.written_at } else { number }
    }

    fn shift_text(&self, text: &str) -> String {
        let is_separator = |c: char| !c.is_ascii_alphanumeric();
        let shift = |piece: &str| {
            let word = piece.trim_end_matches(is_separator);
            match word.parse() {
                Ok(number) if word.len() == 13 => format!("{}{}", self.shift(number), &piece[13..]),
                _ => piece.into(),
            }
        };
        text.split_inclusive(is_separator).map(shift).collect()
    }

    pub fn json(&self, name: &str) -> Value {
        let text = fs::read_to_string(self.folder.join(name)).unwrap();
        serde_json::from_str(&self.shift_text(&text)).unwrap()
    }

    /// Copies the contents of one of its folders.
    pub fn copy(&self, name: impl AsRef<Path>, target: &Path) {
        fs::create_dir_all(target).unwrap();
        for entry in fs::read_dir(self.folder.join(&name)).unwrap().map(Result::unwrap) {
            let (name, target) =
                (name.as_ref().join(entry.file_name()), target.join(entry.file_name()));
            if entry.path().is_dir() {
                self.copy(name, &target);
                continue;
            }
            let bytes = fs::read(entry.path()).unwrap();
            let shifted: Vec<u8> = if name.ends_with("expiry") {
                let words = bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
                words.flat_map(|word| self.shift(word).to_le_bytes()).collect()
            } else {
                self.shift_text(str::from_utf8(&bytes).unwrap()).into()
            };
            fs::write(target, shifted).unwrap();
        }
    }
}
