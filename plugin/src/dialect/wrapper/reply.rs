//! The lines in which the wrapper answers. A bridge may drop, cut or add lines, so each is checked
//! by itself, and one that fails is as good as lost.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

/// Well over the longest line that the wrapper prints.
const MAX_LINE_BYTES: usize = 16 << 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Line {
    /// A piece of the command's log, which is a stream of frames.
    Data {
        offset: u64,
        bytes: Vec<u8>,
    },
    Started,
    /// The command still runs, and has this session number to itself.
    Slot(u32),
    /// The command is over, and its log ends at this offset.
    Over(u64),
    /// The command has not started, and now never will.
    Never,
    NoCwd,
    /// This many bytes of stdin are still to be read.
    Waiting(u64),
    /// Nothing reads stdin any more.
    Closed,
    Lease {
        marker: String,
        workspace: String,
    },
    /// The disk is an empty one, which only this request has brought to life.
    Lost,
    /// The sandbox is another lease's.
    Replaced,
    /// The sandbox has no marker, and holds files that may be somebody's.
    Unmarked,
    Failed(String),
    /// The last line of every reply.
    End,
}

impl Line {
    pub fn parse(line: &[u8]) -> Option<Self> {
        let line = String::from_utf8_lossy(line.strip_prefix(b"@")?);
        if let Some(cause) = line.strip_prefix("failed ") {
            return Some(Self::Failed(cause.trim().into()));
        }
        // Only a last word can be cut unnoticed, and the one that is data has its length before it.
        Some(match line.split(' ').collect::<Vec<_>>()[..] {
            ["data", offset, length, text] => {
                let bytes = BASE64_STANDARD.decode(text).ok()?;
                (length.parse() == Ok(bytes.len()))
                    .then_some(Self::Data { offset: offset.parse().ok()?, bytes })?
            }
            ["started"] => Self::Started,
            ["slot", number] => Self::Slot(number.parse().ok()?),
            ["over", offset] => Self::Over(offset.parse().ok()?),
            ["never"] => Self::Never,
            ["no-cwd"] => Self::NoCwd,
            ["waiting", bytes] => Self::Waiting(bytes.parse().ok()?),
            ["closed"] => Self::Closed,
            ["lease", marker, workspace] => Self::Lease {
                marker: marker.into(),
                workspace: String::from_utf8(BASE64_STANDARD.decode(workspace).ok()?).ok()?,
            },
            ["lost"] => Self::Lost,
            ["replaced"] => Self::Replaced,
            ["unmarked"] => Self::Unmarked,
            ["end"] => Self::End,
            _ => return None,
        })
    }
}

/// Finds the wrapper's lines in stdout as a bridge delivers it.
#[derive(Default)]
pub struct Decoder {
    line: Vec<u8>,
}

impl Decoder {
    /// The lines that `bytes` completes.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<Line> {
        let mut lines = Vec::new();
        for part in bytes.split_inclusive(|&byte| byte == b'\n') {
            let room = MAX_LINE_BYTES - self.line.len();
            self.line.extend_from_slice(&part[..part.len().min(room)]);
            if part.ends_with(b"\n") {
                lines.extend(self.line.strip_suffix(b"\n").and_then(Line::parse));
                self.line.clear();
            }
        }
        lines
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn damage_loses_lines_and_never_changes_one() {
        for seed in 0..1000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut sent = Vec::new();
            let mut intact = Vec::new();
            let mut text = String::new();
            for offset in 0..rng.u64(..12) {
                let bytes: Vec<_> = (0..rng.usize(1..60)).map(|_| rng.u8(..)).collect();
                let mut line =
                    format!("@data {offset} {} {}", bytes.len(), BASE64_STANDARD.encode(&bytes));
                sent.push(Line::Data { offset, bytes });
                match rng.u8(..6) {
                    0 => line.truncate(rng.usize(..line.len())),
                    1 => line.insert(rng.usize(1..line.len()), '\n'),
                    2 => line = "x".repeat(rng.usize(..2 * MAX_LINE_BYTES)),
                    _ => intact.extend(sent.last().cloned()),
                }
                text += &format!("{line}\n");
            }
            let mut decoder = Decoder::default();
            let chunks = text.as_bytes().chunks(rng.usize(1..5000));
            let lines: Vec<_> = chunks.flat_map(|chunk| decoder.push(chunk)).collect();
            assert_eq!(lines, intact, "seed {seed}");
        }
    }
}
