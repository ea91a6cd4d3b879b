//! The core as the Worker on Cloudflare calls it: JSON in and JSON out, with bytes beside each.
//!
//! The module remembers nothing between calls. A Durable Object keeps its machine as bytes and
//! passes them to each step, so an evicted object leaves nothing behind in the module's memory.

use bridge_wire::body;
use bridge_wire::lease::StopCause;
use serde::Serialize;

use super::messages::{Call, Stop};
use super::policy::policy;
use crate::ledger::Ledger;
use crate::machine::Machine;
use crate::response::Response;
use crate::{routes, usage};

/// Answers one call, with JSON and bytes. An error is a fault of the Worker or of its storage.
pub fn call(json: &[u8], bytes: &[u8]) -> Result<(Vec<u8>, Vec<u8>), String> {
    let answer = match serde_json::from_slice(json).map_err(|error| error.to_string())? {
        Call::Route { head, has_body } => encode(&routes::route(&head, has_body.then_some(bytes))),
        Call::Refuse { path, error } => encode(&Response::refusal(error, routes::dialect(&path))),
        Call::CheckSize { size, limit } => encode(&body::check_size(size, limit).err()),
        Call::Health { variables, live_leases } => {
            encode(&routes::health(&policy(&variables), live_leases, None))
        }
        Call::Page { variables, listing, found, now } => {
            let policy = policy(&variables);
            // A record that can't be read hides no other. A request about its lease says why.
            let decode = |record: &str| Ledger::decode(record.as_bytes(), &policy).ok();
            let found: Vec<_> =
                found.iter().filter_map(|(id, it)| Some((id, decode(it)?))).collect();
            encode(&routes::page(&policy, &listing, found.iter().map(|(id, it)| (*id, it)), now))
        }
        Call::Visit { host, headers } => encode(&routes::visit(&host, headers)),
        Call::VisitPage { refusal } => encode(&routes::visit_page(&refusal)),
        Call::Snapshots { variables, found, now } => {
            let policy = policy(&variables);
            let found = found.iter().filter_map(|it| Ledger::decode(it.as_bytes(), &policy).ok());
            encode(&routes::snapshots(&policy, &found.collect::<Vec<_>>(), now))
        }
        Call::Usage { variables, query, rows, whole } => {
            encode(&usage::report_dearest(&policy(&variables), query, rows, whole))
        }
        Call::StopCause { exit_code, message } => encode(&stop_cause(exit_code, message)),
        Call::Load { variables, id, record, vault } => {
            let policy = policy(&variables);
            let ledger = record.map(|it| Ledger::decode(it.as_bytes(), &policy)).transpose();
            let ledger =
                ledger.map_err(|why| format!("the record of lease {id} can't be read: {why}"))?;
            let machine = Machine::new(id, policy, ledger.unwrap_or_default(), vault.as_deref());
            return Ok((encode(&()), encode(&machine)));
        }
        Call::Step { event, now } => {
            let mut machine: Machine =
                serde_json::from_slice(bytes).map_err(|error| error.to_string())?;
            return Ok((encode(&machine.step(*event, now)), encode(&machine)));
        }
    };
    Ok((answer, Vec::new()))
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("an answer is plain data")
}

fn stop_cause(exit_code: Option<i32>, message: String) -> Stop {
    let says = |phrase: &str| message.to_lowercase().contains(phrase);
    let is_platform = says("signalled the container");
    let sure = exit_code.is_some()
        || is_platform
        || ["exited", "exit code", "out of memory"].into_iter().any(says);
    let cause = match exit_code {
        _ if says("out of memory") => StopCause::OutOfMemory,
        _ if says("monitor() cannot be called") => StopCause::Unknown,
        Some(code) if !is_platform => StopCause::Exited { code },
        _ => {
            StopCause::Platform { message: format!("Cloudflare stopped the container: {message}") }
        }
    };
    Stop { cause, sure }
}
