//! The older bridges' events, and the wrapper's lines, decode the same however they are split.
#![no_main]

use plugin::dialect::sse;
use plugin::dialect::wrapper::reply;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (bytes, chunks) = fuzz::split(input);
    let mut decoder = sse::Decoder::default();
    let events: Vec<_> = chunks.clone().flat_map(|chunk| decoder.push(chunk).unwrap()).collect();
    assert_eq!(Ok(events), sse::Decoder::default().push(bytes));

    let mut decoder = reply::Decoder::default();
    let lines: Vec<_> = chunks.flat_map(|chunk| decoder.push(chunk)).collect();
    assert_eq!(lines, reply::Decoder::default().push(bytes));
});
