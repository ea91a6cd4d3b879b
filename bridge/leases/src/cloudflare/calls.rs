//! The core as the Worker on Cloudflare calls it: JSON in and JSON out, with bytes beside each.
//!
//! The module remembers nothing between calls. A Durable Object keeps its machine as bytes and
//! passes them to each step, so an evicted object leaves nothing behind in the module's memory.

use bridge_wire::error::ErrorBody;
use bridge_wire::ids::LeaseId;
use bridge_wire::lease::StopCause;
use bridge_wire::usage::Row;
use bridge_wire::{MAX_BODY_BYTES, PROTOCOL, body};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::policy::{IMAGE_VARIABLE, policy};
use crate::effects::Event;
use crate::ledger::Ledger;
use crate::limits::{self, Variables};
use crate::machine::Machine;
use crate::policy::{MOST_LISTED_ENDED, REMEMBER_MS};
use crate::response::Response;
use crate::routes::{self, Head, Listing};
use crate::usage::{self, Query, Whole};

/// `bridge/cloudflare/src/core.ts` has a function for each. The bytes beside a `Route` are the
/// body. Those that come back from `Load`, and that go both ways with `Step`, are the machine.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Call {
    Constants {},
    Route { variables: Variables, head: Head, has_body: bool },
    Refuse { path: String, error: ErrorBody },
    CheckSize { size: u64, limit: usize },
    Health { variables: Variables, live_leases: u32 },
    Page { variables: Variables, listing: Listing, found: Vec<(LeaseId, String)>, now: u64 },
    StopCause { exit_code: Option<i32>, message: String },
    Load { variables: Variables, id: LeaseId, record: Option<String>, vault: Option<String> },
    Visit { host: String, headers: Vec<(String, String)> },
    VisitPage { refusal: Response },
    Snapshots { variables: Variables, found: Vec<String>, now: u64 },
    Usage { variables: Variables, query: Query, rows: Vec<Row>, whole: Whole },
    Step { event: Box<Event>, now: u64 },
}

/// Answers one call, with JSON and bytes. An error is a fault of the Worker or of its storage.
pub fn call(json: &[u8], bytes: &[u8]) -> Result<(Vec<u8>, Vec<u8>), String> {
    let answer = match serde_json::from_slice(json).map_err(|error| error.to_string())? {
        Call::Constants {} => encode(&json!({
            "variables": limits::VARIABLES.into_iter().chain([IMAGE_VARIABLE]).collect::<Vec<_>>(),
            "protocol": PROTOCOL,
            "dayMs": usage::DAY_MS,
            "keptEntryDays": usage::KEPT_ENTRY_DAYS,
            "keptDays": usage::KEPT_DAYS,
            "mostRowsADay": usage::MOST_ROWS_A_DAY,
            "mostReported": usage::MOST_REPORTED,
            "rememberMs": REMEMBER_MS,
            "mostListedEnded": MOST_LISTED_ENDED,
            "maxBodyBytes": MAX_BODY_BYTES,
        })),
        Call::Route { variables, head, has_body } => {
            encode(&routes::route(&policy(&variables), &head, has_body.then_some(bytes)))
        }
        Call::Refuse { path, error } => encode(&Response::refusal(error, routes::dialect(&path))),
        Call::CheckSize { size, limit } => encode(&body::check_size(size, limit).err()),
        Call::Health { variables, live_leases } => {
            encode(&routes::health(&policy(&variables), live_leases))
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

/// What the end of `monitor()` means.
#[derive(Serialize)]
struct Stop {
    cause: StopCause,
    /// False if all that was lost may be the connection to the container.
    sure: bool,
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
