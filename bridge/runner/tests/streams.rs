//! The output log and the stdin buffer, under seeded schedules of writes, cuts and repeats.

use bridge_runner::output::OutputLog;
use bridge_runner::stdin::StdinBuffer;
use bridge_wire::command::Exit;
use bridge_wire::frame::{Frame, Stream};

const EXIT: Exit =
    Exit { exit_code: Some(0), signal: None, timed_out: false, output_bytes: 0, duration_ms: 0 };

#[test]
fn a_reader_that_is_cut_at_any_byte_gets_exact_output_or_is_told_of_the_gap() {
    for seed in 0..600 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let capacity = rng.usize(1..1500);
        let detached = seed % 3 == 0;
        let total = rng.usize(..3000);
        let mut log = OutputLog::with_capacity(capacity, detached);
        let mut written = Vec::new();
        let mut offset = 0;
        let mut reader = log.reader(0).unwrap();
        for step in 0.. {
            assert!(step < 1_000_000, "seed {seed} is stuck");
            assert!(log.weight() <= capacity + 96, "seed {seed}");
            if rng.bool() && written.len() == total {
                log.finish(EXIT);
            } else if rng.bool() {
                let stream = if rng.u8(..4) == 0 { Stream::Stderr } else { Stream::Stdout };
                let count = rng.usize(..200).min(log.room()).min(total - written.len());
                let bytes: Vec<u8> = (0..count).map(|_| rng.u8(..)).collect();
                written.extend(bytes.iter().map(|byte| (stream, *byte)));
                log.append(stream, bytes.into());
            }
            let cut = rng.u8(..8) == 0;
            match reader.next(&log) {
                Some(Frame::Position(at)) => {
                    assert!(at == offset || detached && at > offset, "seed {seed}");
                    offset = at;
                }
                Some(Frame::Output(stream, bytes)) => {
                    for byte in &bytes[..if cut { rng.usize(..bytes.len()) } else { bytes.len() }] {
                        assert_eq!(written[offset as usize], (stream, *byte), "seed {seed}");
                        offset += 1;
                    }
                }
                Some(Frame::Checkpoint) => assert!(!detached && (cut || log.acknowledge(offset))),
                Some(Frame::StdoutEnd) => panic!("only a connection's stdout ends by itself"),
                Some(Frame::Heartbeat) => panic!("a log knows no time"),
                Some(Frame::Exit(exit)) => {
                    assert_eq!(
                        (exit.output_bytes, offset),
                        (total as u64, total as u64),
                        "seed {seed}"
                    );
                    break;
                }
                None => {}
            }
            if cut {
                reader = log.reader(offset).unwrap();
            }
        }
    }
}

#[test]
fn only_a_large_output_asks_to_be_acknowledged() {
    for (size, expected) in [(256 << 10, 0), ((256 << 10) + 1, 1), (7 << 20, 4)] {
        let mut log = OutputLog::new(false);
        log.append(Stream::Stdout, vec![0; size].into());
        log.finish(EXIT);
        let mut reader = log.reader(0).unwrap();
        let frames = std::iter::from_fn(|| reader.next(&log));
        assert_eq!(frames.filter(|frame| *frame == Frame::Checkpoint).count(), expected);
        assert!(log.reader(size as u64 + 1).is_none() && !log.acknowledge(size as u64 + 1));
    }
}

#[test]
fn input_that_is_repeated_overlapped_and_oversent_arrives_once_and_whole() {
    for seed in 0..2_000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let input: Vec<u8> = (0..rng.usize(..400)).map(|_| rng.u8(..)).collect();
        let first = input[..rng.usize(..=input.len().min(20))].to_vec();
        let mut buffer = StdinBuffer::with_capacity(rng.usize(1..64), first, true);
        let mut read = Vec::<u8>::new();
        while !buffer.is_spent() {
            let before = buffer.state();
            let from = rng.usize(..before.received as usize + 3).min(input.len());
            let to = rng.usize(from..=input.len());
            let refused = buffer.write(from as u64, &input[from..to]).is_err();
            assert_eq!(refused, !before.closed && from as u64 > before.received, "seed {seed}");
            assert!(buffer.state().received <= before.received + before.room, "seed {seed}");
            if to == input.len() {
                buffer.end(to as u64);
            }
            let count = rng.usize(..=buffer.pending().len());
            read.extend(&buffer.pending()[..count]);
            buffer.consume(count);
        }
        assert_eq!(read, input, "seed {seed}");
    }
}

#[test]
fn input_in_any_order_arrives_once_and_whole_in_bounded_memory() {
    let mut overtook = 0;
    for seed in 0..2_000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let input: Vec<u8> = (0..rng.usize(..900)).map(|_| rng.u8(..)).collect();
        let capacity = rng.usize(1..600);
        let mut buffer = StdinBuffer::with_capacity(capacity, Vec::new(), true);
        let mut read = Vec::<u8>::new();
        while !buffer.is_spent() {
            let received = buffer.state().received as usize;
            let from = rng.usize(received.saturating_sub(50)..received + 100).min(input.len());
            let to = rng.usize(from..from + 80).min(input.len());
            buffer.write_early(from as u64, &input[from..to]);
            overtook += usize::from(buffer.state().received as usize > received.max(to));
            if to == input.len() {
                buffer.end(to as u64);
            }
            assert!(buffer.weight() <= 3 * capacity + 96, "seed {seed}");
            let count = rng.usize(..=buffer.pending().len());
            read.extend(&buffer.pending()[..count]);
            buffer.consume(count);
        }
        assert_eq!(read, input, "seed {seed}");
    }
    assert!(overtook > 1_000, "early input was used only {overtook} times");
}
