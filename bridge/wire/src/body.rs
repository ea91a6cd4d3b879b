//! The rules that every JSON request body is held to, by bridges and the runner alike.

use serde::de::DeserializeOwned;

use crate::error::{ErrorBody, ErrorCode};

/// The largest body of the 0.1 `/exec`, which carries all of stdin.
pub const MAX_EXEC_BODY_BYTES: usize = 100_000_000;
const MOST_DEPTH: i64 = 64;

pub fn check_size(size: u64, limit: usize) -> Result<(), ErrorBody> {
    if size <= limit as u64 {
        return Ok(());
    }
    Err(ErrorBody::new(ErrorCode::TooLarge, format!("the body is over the limit of {limit} bytes"))
        .with_hint("send large input as stdin, in pieces"))
}

pub fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, ErrorBody> {
    if !bytes.trim_ascii_start().starts_with(b"{") {
        return Err(ErrorBody::invalid("the body must be a JSON object"));
    }
    if is_too_deep(bytes) {
        let problem = format!("the body is nested more than {MOST_DEPTH} levels deep");
        return Err(ErrorBody::invalid(problem));
    }
    let text = str::from_utf8(bytes).map_err(|_| ErrorBody::invalid("the body is not UTF-8"))?;
    serde_json::from_str(text)
        .map_err(|error| ErrorBody::invalid(format!("the body is not valid: {error}")))
}

/// serde skips an unknown key's value at any depth, so the limit is applied here.
fn is_too_deep(json: &[u8]) -> bool {
    let mut depth = 0;
    let mut quoted = false;
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next().filter(|_| depth <= MOST_DEPTH) {
        match (byte, quoted) {
            (b'"', _) => quoted = !quoted,
            (b'\\', true) => _ = bytes.next(),
            (b'[' | b'{', false) => depth += 1,
            (b']' | b'}', false) => depth -= 1,
            _ => {}
        }
    }
    depth > MOST_DEPTH
}
