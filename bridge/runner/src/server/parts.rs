//! The parts of an output stream's body. Each part, and each frame, costs every process on its way a
//! turn, which is dearer than a copy. So output that has piled up goes in few and large ones.

use std::collections::VecDeque;

use bridge_wire::frame::{Frame, HEADER_BYTES, output_header};
use bytes::Bytes;

use crate::output::{OutputLog, Reader};

/// Output of this size is sent as it lies in the log.
const LARGE_BYTES: usize = 128 << 10;
/// Smaller output is gathered until there is this much.
const GATHERED_BYTES: usize = 256 << 10;

/// The reader's next frames, if it has any.
pub fn next_parts(reader: &mut Reader, log: &OutputLog) -> Option<VecDeque<Bytes>> {
    // The stream of the last frame and the place of its header, while more output can join it.
    let mut gathered = Vec::new();
    let mut open = None;
    while gathered.len() < GATHERED_BYTES {
        match reader.next(log) {
            Some(Frame::Output(stream, bytes)) if bytes.len() >= LARGE_BYTES => {
                gathered.extend(output_header(stream, bytes.len()));
                return Some([gathered.into(), bytes].into());
            }
            Some(Frame::Output(stream, bytes)) => {
                let same = open.filter(|(last, _)| *last == stream);
                let (_, header) = *open.insert(same.unwrap_or((stream, gathered.len())));
                let payload = header + HEADER_BYTES;
                gathered.resize(gathered.len().max(payload), 0);
                gathered.extend_from_slice(&bytes);
                let length = gathered.len() - payload;
                gathered[header..payload].copy_from_slice(&output_header(stream, length));
            }
            Some(frame) => {
                open = None;
                frame.encode(&mut gathered);
            }
            None => break,
        }
    }
    (!gathered.is_empty()).then(|| [gathered.into()].into())
}

#[cfg(test)]
mod tests {
    use bridge_wire::frame::{Decoder, Stream};

    use super::*;

    #[test]
    fn output_that_has_piled_up_comes_in_few_frames_and_in_its_order() {
        for seed in 0..20 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut log = OutputLog::new(false);
            let mut written = Vec::new();
            for number in 0..100 {
                let stream = if rng.u8(..10) == 0 { Stream::Stderr } else { Stream::Stdout };
                let length = if rng.u8(..20) == 0 { LARGE_BYTES } else { rng.usize(1..50_000) };
                written.extend(vec![(stream, number); length]);
                log.append(stream, vec![number; length].into());
            }
            let mut reader = log.reader(0).unwrap();
            let parts = std::iter::from_fn(|| next_parts(&mut reader, &log)).flatten();
            let body = parts.collect::<Vec<_>>().concat();
            let mut decoder = Decoder::default();
            let mut rest = &body[..];
            let mut read = Vec::new();
            let mut frames = 0;
            while let Some(frame) = decoder.next(&mut rest).unwrap() {
                if let Frame::Output(stream, bytes) = frame {
                    read.extend(bytes.iter().map(|byte| (stream, *byte)));
                    frames += 1;
                }
            }
            assert!(read == written && frames < 55, "seed {seed}: {frames} frames");
        }
    }
}
