//! Reading a reply, whoever sent it.

use std::time::Duration;

use bridge_wire::error::ErrorBody;
use bridge_wire::{BRIDGE_HEADER, PROTOCOL, protocol};

use crate::platform::{NetError, Response};

/// The most of a reply that is read into memory.
const MAX_REPLY_BYTES: usize = 8 << 20;

/// Whether one of our bridges sent the reply. One of another protocol is an error, whatever it said.
pub fn is_ours(response: &Response) -> Result<bool, ErrorBody> {
    match response.header(BRIDGE_HEADER).and_then(|number| number.parse().ok()) {
        Some(theirs) => protocol::check(PROTOCOL, theirs).map(|()| true),
        None => Ok(false),
    }
}

/// Reads a reply's body, or as much of it as a message could need.
pub async fn read_body(response: &mut Response) -> Result<Vec<u8>, NetError> {
    let mut body = Vec::new();
    while body.len() < MAX_REPLY_BYTES
        && let Some(bytes) = response.body.next().await?
    {
        body.extend_from_slice(&bytes);
    }
    Ok(body)
}

/// How long a reply asks its reader to wait. A date counts from the reply's own `Date`, so that the
/// two clocks need not agree.
pub fn retry_after(response: &Response) -> Option<Duration> {
    let date = |name| httpdate::parse_http_date(response.header(name)?).ok();
    match response.header("retry-after")?.trim().parse() {
        Ok(seconds) => Some(Duration::from_secs(seconds)),
        Err(_) => date("retry-after")?.duration_since(date("date")?).ok(),
    }
}
