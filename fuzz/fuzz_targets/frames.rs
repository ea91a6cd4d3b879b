//! Frames decode the same however they are split, and encode back to the same frames.
#![no_main]

use bridge_wire::frame::{Decoder, Frame};

/// The frames encoded again, output a byte at a time, and whether all was well-formed.
fn recode<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> (Vec<u8>, bool) {
    let mut decoder = Decoder::default();
    let mut out = Vec::new();
    for mut chunk in chunks {
        loop {
            match decoder.next(&mut chunk) {
                Ok(Some(Frame::Output(stream, bytes))) => {
                    bytes.chunks(1).for_each(|byte| Frame::Output(stream, byte).encode(&mut out));
                }
                Ok(Some(frame)) => {
                    assert!(!matches!(&frame, Frame::Exit(exit) if !exit.is_well_formed()));
                    frame.encode(&mut out);
                }
                Ok(None) => break,
                Err(_) => return (out, false),
            }
        }
        assert!(chunk.is_empty());
    }
    (out, true)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (bytes, chunks) = fuzz::split(input);
    let whole = recode([bytes]);
    assert_eq!(whole, recode(chunks));
    assert_eq!(recode([&whole.0[..]]), (whole.0.clone(), true));
});
