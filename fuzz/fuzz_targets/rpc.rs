//! The worker's input: every line costs only itself, and a request keeps its id and method.
#![no_main]
#![allow(dead_code)]

// By path, since the crate that holds them needs wasmtime.
#[path = "../../host/worker/src/lines.rs"]
mod lines;
#[path = "../../host/worker/src/rpc.rs"]
mod rpc;

// `rpc` also converts the harness's error, for which the plugin's stands in.
extern crate self as host_sandbox;
pub use plugin::error::Error;

use futures_lite::future::block_on;
use lines::{Line, Lines};
use serde_json::Value;

const LIMIT: usize = 300;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut lines = Lines::new(input, LIMIT);
    for sent in input.split_inclusive(|&byte| byte == b'\n') {
        let line = block_on(lines.next()).unwrap().unwrap();
        match &line {
            Line::Whole(bytes) => assert_eq!(bytes, sent),
            Line::TooLong(start) => assert!(start.len() > LIMIT && sent.starts_with(start)),
        }
        match rpc::Request::parse(&line) {
            Ok(Some(request)) => {
                _ = request.params::<Value>();
                if let Ok(message) = serde_json::from_slice::<Value>(sent) {
                    assert!(message["id"] == request.id && message["method"] == request.method);
                }
            }
            Ok(None) => {}
            Err((_, failure)) => assert!(serde_json::to_string(&failure).unwrap().len() < 2_000),
        }
    }
    assert_eq!(block_on(lines.next()).unwrap(), None);
});
