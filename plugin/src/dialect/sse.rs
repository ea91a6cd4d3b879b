//! Server-sent events, decoded from chunks that may end anywhere.

/// The largest event. The 0.1 bridge's last one repeats all of a reply's output.
pub const MAX_EVENT_BYTES: usize = 16 << 20;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Event {
    pub name: String,
    /// Its `data` lines, joined by line feeds.
    pub data: Vec<u8>,
}

/// An event of more than [`MAX_EVENT_BYTES`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TooLarge;

/// An event that the stream's end cuts short is never given.
#[derive(Default)]
pub struct Decoder {
    line: Vec<u8>,
    event: Event,
    /// Whether the last line ended in a CR, whose LF may be still to come.
    after_return: bool,
}

impl Decoder {
    /// The events that `bytes` completes.
    pub fn push(&mut self, bytes: &[u8]) -> Result<Vec<Event>, TooLarge> {
        let mut events = Vec::new();
        for part in bytes.split_inclusive(|byte| matches!(byte, b'\r' | b'\n')) {
            if std::mem::replace(&mut self.after_return, part.ends_with(b"\r")) && part == b"\n" {
                continue;
            }
            if self.event.data.len() + self.line.len() + part.len() > MAX_EVENT_BYTES {
                return Err(TooLarge);
            }
            self.line.extend_from_slice(part);
            if self.line.pop_if(|last| matches!(last, b'\r' | b'\n')).is_some() {
                events.extend(self.end_line());
            }
        }
        Ok(events)
    }

    fn end_line(&mut self) -> Option<Event> {
        let line = std::mem::take(&mut self.line);
        if line.is_empty() {
            let mut event = std::mem::take(&mut self.event);
            return event.data.pop().map(|_| event);
        }
        let mut parts = line.splitn(2, |&byte| byte == b':');
        let field = parts.next()?;
        let value = parts.next().unwrap_or_default();
        let value = value.strip_prefix(b" ").unwrap_or(value);
        match field {
            b"event" => self.event.name = String::from_utf8_lossy(value).into_owned(),
            b"data" => {
                self.event.data.extend_from_slice(value);
                self.event.data.push(b'\n');
            }
            _ => {}
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_come_back_whatever_the_line_ends_and_the_chunks() {
        for seed in 0..500 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let end = ["\n", "\r\n", "\r"][rng.usize(..3)];
            let mut sent = Vec::new();
            let mut text = String::new();
            for _ in 0..rng.usize(..6) {
                let mut word = || -> String {
                    (0..rng.usize(..9)).map(|_| [' ', ':', 'a', 'é'][rng.usize(..4)]).collect()
                };
                let name = word();
                let lines = [word(), word()];
                text += &format!(": comment{end}{end}event: {name}{end}id: 1{end}");
                text += &format!("data: {}{end}data: {}{end}{end}", lines[0], lines[1]);
                sent.push(Event { name, data: lines.join("\n").into() });
            }
            text += &format!("event: cut{end}data: short{end}");
            let mut decoder = Decoder::default();
            let chunks = text.as_bytes().chunks(rng.usize(1..40));
            let events: Vec<_> = chunks.flat_map(|chunk| decoder.push(chunk).unwrap()).collect();
            assert_eq!(events, sent, "seed {seed}");
        }
    }

    #[test]
    fn an_endless_event_is_refused() {
        for end in ["", "\n"] {
            let mut decoder = Decoder::default();
            let line = format!("data: {}{end}", "x".repeat(1 << 20));
            assert!((0..17).any(|_| decoder.push(line.as_bytes()) == Err(TooLarge)));
        }
    }
}
