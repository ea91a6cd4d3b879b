//! The keys that get a person out of a program on a terminal. As in ssh, they begin a line.

#[derive(Debug, PartialEq)]
pub enum Typed {
    /// To be passed on. `~~` at the start of a line gives one `~`.
    Keys(Vec<u8>),
    /// `~.`
    End,
    /// `~d`
    Detach,
}

#[derive(Default)]
pub struct Escape {
    place: Place,
    detaches: bool,
}

#[derive(Clone, Copy, Default)]
enum Place {
    #[default]
    LineStart,
    AfterTilde,
    InLine,
}

impl Escape {
    pub fn that_detaches() -> Self {
        Self { detaches: true, ..Self::default() }
    }

    pub fn filter(&mut self, keys: &[u8]) -> Typed {
        let mut passed = Vec::with_capacity(keys.len());
        for &key in keys {
            match (self.place, key) {
                (Place::LineStart, b'~') => {
                    self.place = Place::AfterTilde;
                    continue;
                }
                (Place::AfterTilde, b'.') => return Typed::End,
                (Place::AfterTilde, b'd') if self.detaches => return Typed::Detach,
                (Place::AfterTilde, b'~') | (Place::LineStart | Place::InLine, _) => {
                    passed.push(key)
                }
                (Place::AfterTilde, _) => passed.extend([b'~', key]),
            }
            self.place =
                if matches!(key, b'\r' | b'\n') { Place::LineStart } else { Place::InLine };
        }
        Typed::Keys(passed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_tilde_at_the_start_of_a_line_is_special_however_the_keys_are_split() {
        let passed = |keys: &str| Typed::Keys(keys.into());
        for (keys, typed) in [
            ("~.", Typed::End),
            ("ls\r~.", Typed::End),
            ("~\r~.", Typed::End),
            ("ls\r~d", Typed::Detach),
            ("cd ~.\r", passed("cd ~.\r")),
            ("~/run\r", passed("~/run\r")),
            ("~~.", passed("~.")),
        ] {
            for cut in 0..=keys.len() {
                let mut escape = Escape::that_detaches();
                let (first, second) = keys.as_bytes().split_at(cut);
                let whole = match (escape.filter(first), escape.filter(second)) {
                    (Typed::Keys(first), Typed::Keys(second)) => {
                        Typed::Keys([first, second].concat())
                    }
                    (Typed::Keys(_), other) | (other, _) => other,
                };
                assert_eq!(whole, typed, "{keys:?}");
            }
        }
        assert_eq!(Escape::default().filter(b"~d"), passed("~d"));
    }
}
