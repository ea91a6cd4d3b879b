//! Output split anywhere gives the same text, and what is shown live adds up to the result.
#![no_main]

#[allow(dead_code)]
#[path = "../../host/runtime/src/text.rs"]
mod text;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (bytes, chunks) = fuzz::split(input);
    let mut capture = text::TextCapture::with_cap(100);
    let mut live: String = chunks.map(|chunk| capture.push(chunk).to_owned()).collect();
    live += capture.finish();
    assert_eq!(live, capture.text());
    let whole = String::from_utf8_lossy(bytes);
    match live.rsplit_once("\n[output truncated").filter(|_| capture.is_truncated()) {
        Some((kept, _)) => assert!(whole.starts_with(kept)),
        None => assert_eq!(live, whole),
    }
});
