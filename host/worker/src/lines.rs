//! Splitting input into lines, without ever holding more than a limit.

use std::io;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

const BUFFER_BYTES: usize = 64 << 10;

#[derive(Debug, PartialEq, Eq)]
pub enum Line {
    Whole(Vec<u8>),
    /// The beginning of a line that is over the limit. The rest is skipped.
    TooLong(Vec<u8>),
}

pub struct Lines<R> {
    reader: BufReader<R>,
    limit: usize,
    skipping: bool,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    pub fn new(reader: R, limit: usize) -> Self {
        Self { reader: BufReader::with_capacity(BUFFER_BYTES, reader), limit, skipping: false }
    }

    pub async fn next(&mut self) -> io::Result<Option<Line>> {
        while self.skipping {
            let rest = self.up_to(BUFFER_BYTES).await?;
            self.skipping = rest.last().is_some_and(|&last| last != b'\n');
        }
        let line = self.up_to(self.limit + 1).await?;
        self.skipping = line.len() > self.limit && !line.ends_with(b"\n");
        Ok(match self.skipping {
            true => Some(Line::TooLong(line)),
            false => (!line.is_empty()).then_some(Line::Whole(line)),
        })
    }

    async fn up_to(&mut self, most: usize) -> io::Result<Vec<u8>> {
        let mut line = Vec::new();
        (&mut self.reader).take(most as u64).read_until(b'\n', &mut line).await?;
        Ok(line)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_long_line_costs_only_itself() {
        for seed in 0..300 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let sent: Vec<String> = (0..10).map(|_| "x".repeat(rng.usize(..20)) + "\n").collect();
            let input = sent.concat();
            let mut lines = Lines::new(input.as_bytes(), 10);
            for line in sent {
                let expected = match line.len() {
                    ..=11 => Line::Whole(line.into()),
                    _ => Line::TooLong(line[..11].into()),
                };
                assert_eq!(lines.next().await.unwrap(), Some(expected), "seed {seed}");
            }
            assert_eq!(lines.next().await.unwrap(), None);
        }
    }
}
