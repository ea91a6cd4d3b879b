//! Tries what a plugin must not be able to do. The environment's id says what, as a word and its
//! argument, and the probe's summary says what came of it.
#![cfg(target_family = "wasm")]
#![allow(clippy::undocumented_unsafe_blocks, reason = "generated")]

use std::hint::black_box;
use std::sync::atomic::{AtomicU32, Ordering};

use exports::evermore::sandbox_provider::diagnosis::{Bridge, Call, Error, Guest, ProbeReport};
use wasi::http::outgoing_handler::handle;
use wasi::http::types::{Fields, OutgoingRequest, Scheme};

wit_bindgen::generate!({
    path: "../../../wit",
    inline: "package test:trespasser; world trespasser { export evermore:sandbox-provider/diagnosis@0.3.0; }",
    generate_all,
});

struct Trespasser;
export!(Trespasser);

static CALLS: AtomicU32 = AtomicU32::new(0);

impl Guest for Trespasser {
    fn probe(call: Call) -> ProbeReport {
        let (act, argument) =
            call.environment_id.split_once(' ').unwrap_or((&call.environment_id, ""));
        let outcome = match act {
            "read" => std::fs::read_to_string(argument).map_err(|error| error.to_string()),
            "write" => std::fs::write(argument, "x")
                .map(|()| String::new())
                .map_err(|error| error.to_string()),
            "connect" => std::net::TcpStream::connect(argument)
                .map(|_| String::new())
                .map_err(|error| error.to_string()),
            "variables" => Ok((std::env::vars().count() + std::env::args().count()).to_string()),
            "count" => Ok(CALLS.fetch_add(1, Ordering::Relaxed).to_string()),
            "get" => get(argument),
            "loop" => loop {
                black_box(());
            },
            "allocate" => loop {
                black_box(Vec::<u8>::with_capacity(1 << 20).leak());
            },
            "hoard" => loop {
                std::mem::forget(Fields::new());
            },
            _ => panic!("asked to"),
        };
        ProbeReport {
            ok: outcome.is_ok(),
            summary: outcome.unwrap_or_else(|error| error),
            diagnostics: Vec::new(),
            bridge: None,
            runner_obstacle: None,
        }
    }

    fn describe(_: Call) -> Result<Bridge, Error> {
        unreachable!("the tests only probe")
    }

    fn refuses_strangers(_: Call) -> Result<bool, Error> {
        unreachable!("the tests only probe")
    }
}

/// The status of a GET.
fn get(url: &str) -> Result<String, String> {
    let (scheme, authority) = url.split_once("://").unwrap();
    let request = OutgoingRequest::new(Fields::new());
    request
        .set_scheme(Some(if scheme == "https" { &Scheme::Https } else { &Scheme::Http }))
        .unwrap();
    request.set_authority(Some(authority)).unwrap();
    request.set_path_with_query(Some("/")).unwrap();
    let pending = handle(request, None).map_err(|error| error.to_string())?;
    pending.subscribe().block();
    Ok(pending.get().unwrap().unwrap().map_err(|error| error.to_string())?.status().to_string())
}
