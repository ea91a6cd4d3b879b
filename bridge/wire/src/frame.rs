//! The binary frames of a command's output stream.

use crate::command::Exit;

pub const CONTENT_TYPE: &str = "application/vnd.evermore.frames";
pub const HEADER_BYTES: usize = 5;
pub const MAX_PAYLOAD_BYTES: usize = 1 << 20;

const HEARTBEAT: u8 = 3;
const EXIT: u8 = 4;
const POSITION: u8 = 5;
const CHECKPOINT: u8 = 6;
/// A client skips a kind from here up that it doesn't know.
const FIRST_RESERVED: u8 = 128;
const STDOUT_END: u8 = FIRST_RESERVED;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Stdout = 1,
    Stderr = 2,
}

/// `B` holds the bytes of output, borrowed or owned.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Frame<B> {
    /// From a [`Decoder`], as much of a frame's output as has arrived.
    Output(Stream, B),
    Heartbeat,
    Exit(Exit),
    Position(u64),
    Checkpoint,
    /// A connection's server has closed its side: stdout has ended, and stdin may go on. Every
    /// stream that reaches this point is told, so a client that reattaches may hear it twice.
    StdoutEnd,
}

/// The header for `length` bytes of output, at most [`MAX_PAYLOAD_BYTES`], which the caller sends
/// after it without copying them.
pub fn output_header(stream: Stream, length: usize) -> [u8; HEADER_BYTES] {
    header(stream as u8, length)
}

fn header(kind: u8, length: usize) -> [u8; HEADER_BYTES] {
    debug_assert!(length <= MAX_PAYLOAD_BYTES);
    let [a, b, c, d] = (length as u32).to_be_bytes();
    [kind, a, b, c, d]
}

impl<B: AsRef<[u8]>> Frame<B> {
    /// Appends the frame to `out`.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let mut put = |kind, payload: &[u8]| {
            out.extend_from_slice(&header(kind, payload.len()));
            out.extend_from_slice(payload);
        };
        match self {
            Self::Output(stream, bytes) => {
                bytes.as_ref().chunks(MAX_PAYLOAD_BYTES).for_each(|part| put(*stream as u8, part))
            }
            Self::Heartbeat => put(HEARTBEAT, &[]),
            Self::Exit(exit) => {
                put(EXIT, &serde_json::to_vec(exit).expect("an exit record is plain data"))
            }
            Self::Position(offset) => put(POSITION, &offset.to_be_bytes()),
            Self::Checkpoint => put(CHECKPOINT, &[]),
            Self::StdoutEnd => put(STDOUT_END, &[]),
        }
    }
}

/// Bytes that are not a stream of frames.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(&'static str);

/// Turns bytes, split anywhere, back into frames. Output is handed on as it arrives, uncopied.
#[derive(Debug, Default)]
pub struct Decoder {
    /// The kind of the frame being read, and how much of its payload is still to come.
    open: Option<(u8, usize)>,
    /// The part of a header, or of a payload other than output, that has arrived.
    partial: Vec<u8>,
}

impl Decoder {
    /// Takes the next frame off the front of `input`; none once `input` is used up.
    pub fn next<'a>(&mut self, input: &mut &'a [u8]) -> Result<Option<Frame<&'a [u8]>>, Malformed> {
        loop {
            let Some((kind, left)) = self.open.take() else {
                self.partial.extend_from_slice(take(input, HEADER_BYTES - self.partial.len()));
                let [kind, a, b, c, d] = self.partial[..] else { return Ok(None) };
                self.partial.clear();
                let length = u32::from_be_bytes([a, b, c, d]) as usize;
                if !matches!(kind, 1..=CHECKPOINT | FIRST_RESERVED..) || length > MAX_PAYLOAD_BYTES
                {
                    return Err(Malformed("a frame has an unknown kind or an impossible length"));
                }
                self.open = Some((kind, length));
                continue;
            };
            let bytes = take(input, left);
            self.open = (bytes.len() < left).then_some((kind, left - bytes.len()));
            match kind {
                1 if !bytes.is_empty() => return Ok(Some(Frame::Output(Stream::Stdout, bytes))),
                2 if !bytes.is_empty() => return Ok(Some(Frame::Output(Stream::Stderr, bytes))),
                _ => self.partial.extend_from_slice(bytes),
            }
            if self.open.is_some() {
                return Ok(None);
            }
            if let Some(frame) = whole_frame(kind, &std::mem::take(&mut self.partial))? {
                return Ok(Some(frame));
            }
        }
    }
}

fn take<'a>(input: &mut &'a [u8], most: usize) -> &'a [u8] {
    let (front, rest) = input.split_at(most.min(input.len()));
    *input = rest;
    front
}

fn whole_frame(kind: u8, payload: &[u8]) -> Result<Option<Frame<&'static [u8]>>, Malformed> {
    Ok(Some(match kind {
        HEARTBEAT => Frame::Heartbeat,
        CHECKPOINT => Frame::Checkpoint,
        STDOUT_END => Frame::StdoutEnd,
        POSITION => Frame::Position(u64::from_be_bytes(
            payload.try_into().map_err(|_| Malformed("a position is not 8 bytes long"))?,
        )),
        EXIT => Frame::Exit(
            serde_json::from_slice(payload)
                .ok()
                .filter(Exit::is_well_formed)
                .ok_or(Malformed("the exit record is malformed"))?,
        ),
        _ => return Ok(None),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each frame's debug text, with output a byte at a time so that splits don't show.
    fn spell(frame: &Frame<&[u8]>) -> Vec<String> {
        match frame {
            Frame::Output(stream, bytes) => {
                bytes.iter().map(|b| format!("{stream:?} {b}")).collect()
            }
            other => vec![format!("{other:?}")],
        }
    }

    #[test]
    fn frames_survive_being_split_anywhere() {
        for seed in 0..500 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut wire = Vec::new();
            let mut sent = Vec::new();
            for _ in 0..rng.usize(..12) {
                let bytes: Vec<u8> = (0..rng.usize(..40)).map(|_| rng.u8(..)).collect();
                let frame = match rng.u8(..8) {
                    0 => Frame::Output(Stream::Stdout, &bytes[..]),
                    1 => Frame::Output(Stream::Stderr, &bytes[..]),
                    2 => Frame::Heartbeat,
                    3 => Frame::Checkpoint,
                    4 => Frame::Position(rng.u64(..)),
                    5 => Frame::Exit(Exit {
                        exit_code: Some(rng.i32(0..256)),
                        signal: None,
                        timed_out: rng.bool(),
                        output_bytes: rng.u64(..),
                        duration_ms: 1,
                    }),
                    6 => Frame::StdoutEnd,
                    _ => {
                        wire.extend(header(rng.u8(STDOUT_END + 1..), bytes.len()));
                        wire.extend(&bytes);
                        continue;
                    }
                };
                frame.encode(&mut wire);
                sent.extend(spell(&frame));
            }
            let mut decoder = Decoder::default();
            let mut got = Vec::new();
            for mut chunk in wire.chunks(rng.usize(1..30)) {
                while let Some(frame) = decoder.next(&mut chunk).unwrap() {
                    got.extend(spell(&frame));
                }
            }
            assert_eq!(got, sent, "seed {seed}");
        }
    }

    #[test]
    fn a_web_page_or_an_empty_exit_record_is_malformed() {
        let no_status = br#"{"timedOut":false,"outputBytes":0,"durationMs":0}"#;
        let exit = |json: &[u8]| [&header(EXIT, json.len())[..], json].concat();
        for bytes in [b"<html>".to_vec(), exit(b"{}"), exit(no_status)] {
            assert!(Decoder::default().next(&mut &bytes[..]).is_err());
        }
    }
}
