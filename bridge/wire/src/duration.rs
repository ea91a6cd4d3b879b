//! The one grammar for a span of time that a person types.

/// How to write one, to end a sentence with.
pub const RULE: &str = "a number and a unit, such as 500ms, 30s, 10m or 2h";
/// Far beyond any real limit, and small enough to add to a time without overflow.
const LONGEST_SECONDS: u64 = 1 << 36;

/// The milliseconds in `text`, which may be zero.
pub fn parse_ms(text: &str) -> Option<u64> {
    // To humantime `5M` is five months, and to a person five minutes.
    let time = humantime::parse_duration(&text.trim().to_ascii_lowercase()).ok()?;
    (time.as_secs() < LONGEST_SECONDS).then_some(time.as_millis() as u64)
}
