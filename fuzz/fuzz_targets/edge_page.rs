//! Any page becomes one short line with its status and a fix.
#![no_main]

use plugin::link::Foreign;
use plugin::platform::{Body, NetError, Response};

struct Unread;

#[async_trait::async_trait(?Send)]
impl Body for Unread {
    async fn next(&mut self) -> Result<Option<Vec<u8>>, NetError> {
        Ok(None)
    }
}

libfuzzer_sys::fuzz_target!(|input: (u16, &str, &[u8])| {
    let (status, header, page) = input;
    let headers = ["location", "retry-after"].map(|name| (name.into(), header.into())).into();
    let foreign = Foreign::new(&Response { status, headers, body: Box::new(Unread) }, page);
    let error = foreign.into_error("https://bridge.test");
    assert!(error.message.contains(&status.to_string()) && error.hint.is_some());
    assert!(error.message.len() < 200 && !error.message.contains(char::is_control));
});
