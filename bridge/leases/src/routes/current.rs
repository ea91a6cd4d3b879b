//! The routes of the current protocol.

use std::fmt::Display;
use std::str::FromStr;

use bridge_wire::egress::{self, Change};
use bridge_wire::error::ErrorBody;
use bridge_wire::history::Log;
use bridge_wire::ids::{CommandId, LeaseId, SnapshotName};
use bridge_wire::ingress::Ingress;
use bridge_wire::{MAX_BODY_BYTES, body, preview};

use super::acquire;
use super::route::{Head, Listing, Route, lease_id};
use crate::addresses;
use crate::request::{Action, Request, Target};
use crate::response::Dialect;
use crate::usage::{Query, day_of};

const USUAL_PAGE: u64 = 100;
const LARGEST_PAGE: u64 = 1000;

pub fn route(head: &Head, path: &str, body: Option<&[u8]>) -> Result<Route, ErrorBody> {
    let parts: Vec<_> = path.split('/').collect();
    let (id, rest) = match (&*head.method, &parts[..]) {
        ("GET", ["health"]) => return Ok(Route::Health),
        ("GET", ["leases"]) => return listing(head).map(Route::List),
        ("GET", ["usage"]) => return usage(head).map(Route::Usage),
        (_, ["snapshots", rest @ ..]) => return snapshots(head, rest, body),
        (_, ["leases", id, "history", rest @ ..]) => return history(head, lease_id(id)?, rest),
        (_, ["leases", id, rest @ ..]) => (lease_id(id)?, rest),
        _ => return Err(head.no_route()),
    };
    let generation =
        rest.first().map(|text| text.parse()).transpose().map_err(ErrorBody::invalid)?;
    let target = Target {
        generation,
        holder: query(head, "holder")?,
        starts_agent: query(head, "agent")?.unwrap_or(false),
        closing: query(head, "closing")?,
    };
    let action = match (&*head.method, rest, body) {
        ("GET", [], _) => Action::Show,
        ("PUT", [], None)
        | ("POST", [_, "resume" | "keep" | "sleep" | "previews" | "network" | "ingress"], None) => {
            return Ok(Route::ReadBody { limit: MAX_BODY_BYTES });
        }
        ("PUT", [], Some(body)) => Action::Acquire(Box::new(acquire::checked(body::parse(body)?)?)),
        ("POST", [_, "resume"], Some(body)) => Action::Resume(body::parse(body)?),
        ("POST", [_, "keep"], Some(body)) => Action::Keep(body::parse(body)?),
        ("POST", [_, "sleep"], Some(body)) => Action::Sleep(body::parse(body)?),
        ("POST", [_, "previews"], Some(body)) => {
            let expose = body::parse(body)?;
            acquire::check_preview(&expose).map_err(ErrorBody::invalid)?;
            Action::Expose(expose)
        }
        ("DELETE", [_, "previews", port], _) => {
            Action::Revoke { port: port.parse().map_err(ErrorBody::invalid)? }
        }
        ("POST", [_, "ingress"], Some(body)) => {
            let ingress: Ingress = body::parse(body)?;
            preview::check_port(ingress.port).map_err(ErrorBody::invalid)?;
            Action::OpenIngress(ingress)
        }
        ("GET", [_, "network"], _) => Action::Network(Change::default()),
        ("POST", [_, "network"], Some(body)) => Action::Network(body::parse(body)?),
        ("DELETE", [_, "history"], _) => Action::DiscardHistory,
        ("POST", [_, "renew"], _) => Action::Renew,
        ("POST", [_, "fetched"], _) => Action::Fetched,
        ("POST", [_, "withdraw"], _) => Action::Withdraw,
        ("DELETE", [_], _) => Action::Destroy { if_idle_ms: query(head, "ifIdleMs")? },
        // The runner's other routes are the bridge's alone.
        (_, [_, "directories"], _) => Action::Relay,
        (_, [_, "commands", command, more @ ..], _)
            if more.iter().all(|it| it.chars().all(char::is_alphabetic)) =>
        {
            command.parse::<CommandId>().map_err(ErrorBody::invalid)?;
            command_action(head, more)?
        }
        _ => return Err(head.no_route()),
    };
    let request = Request { dialect: Dialect::Current, target, action };
    if !matches!(
        request.action,
        Action::Relay | Action::RelayControl | Action::RelayIfAwake | Action::RelayWithSecrets(_)
    ) {
        return Ok(Route::Lease { id, request });
    }
    let mark = if head.query.is_empty() { "" } else { "?" };
    let path = format!("/{}{mark}{}", rest[1..].join("/"), head.query);
    Ok(Route::Relay { id, request, path, limit: MAX_BODY_BYTES })
}

/// A start wakes a sleeper. So does a control, since a cancel must bar a start that is on its way.
fn command_action(head: &Head, rest: &[&str]) -> Result<Action, ErrorBody> {
    Ok(match (&*head.method, rest, &head.secrets) {
        ("PUT", [], Some(header)) => {
            let secrets = egress::decode_secrets(header).map_err(ErrorBody::invalid)?;
            Action::RelayWithSecrets(secrets)
        }
        ("PUT", [], None) => Action::Relay,
        (_, ["control"], _) => Action::RelayControl,
        _ => Action::RelayIfAwake,
    })
}

/// A history belongs to an id, so that it can be read once its lease has ended, or been succeeded.
fn history(head: &Head, id: LeaseId, rest: &[&str]) -> Result<Route, ErrorBody> {
    let action = match (&*head.method, rest) {
        ("GET", []) => Action::ListChains,
        ("GET", [chain, log]) => {
            let action = Action::ReadLog {
                chain: chain.parse().map_err(ErrorBody::invalid)?,
                log: Log::ALL.into_iter().find(|it| it.name() == *log).ok_or(head.no_route())?,
                offset: query(head, "offset")?.unwrap_or(0),
                length: query(head, "length")?.unwrap_or(0),
            };
            return Ok(Route::Relay {
                id,
                request: Request::new(None, action),
                path: String::new(),
                limit: 0,
            });
        }
        _ => return Err(head.no_route()),
    };
    Ok(Route::Lease { id, request: Request::new(None, action) })
}

fn snapshots(head: &Head, rest: &[&str], body: Option<&[u8]>) -> Result<Route, ErrorBody> {
    let company = query::<String>(head, "company")?.map(|it| acquire::shortened(&it));
    let name: SnapshotName = match (&*head.method, rest) {
        ("GET", []) => {
            return Ok(Route::ListSnapshots {
                prefix: addresses::snapshots_of(company.as_deref()),
            });
        }
        ("PUT" | "DELETE", [name]) => name.parse().map_err(ErrorBody::invalid)?,
        _ => return Err(head.no_route()),
    };
    let id = addresses::snapshot(company.as_deref(), &name);
    let action = match (&*head.method, body) {
        ("DELETE", _) => Action::DeleteSnapshot,
        (_, None) => return Ok(Route::ReadBody { limit: MAX_BODY_BYTES }),
        (_, Some(body)) => Action::CaptureSnapshot { name, capture: body::parse(body)? },
    };
    Ok(Route::Lease { id, request: Request::new(None, action) })
}

fn usage(head: &Head) -> Result<Query, ErrorBody> {
    let by = query::<String>(head, "by")?.map(|by| serde_json::from_value(by.into())).transpose();
    let by =
        by.map_err(|error| ErrorBody::invalid(format!("the query's by is not valid: {error}")))?;
    Ok(Query { first_day: day_of(query(head, "since")?.unwrap_or(0)), by: by.unwrap_or_default() })
}

fn listing(head: &Head) -> Result<Listing, ErrorBody> {
    Ok(Listing {
        after: query(head, "after")?,
        limit: query(head, "limit")?.unwrap_or(USUAL_PAGE).clamp(1, LARGEST_PAGE) as usize,
        ended: query(head, "ended")?.unwrap_or(false),
    })
}

/// A query parameter; one that is empty counts as absent.
fn query<T: FromStr<Err: Display>>(head: &Head, name: &str) -> Result<Option<T>, ErrorBody> {
    let mut pairs = form_urlencoded::parse(head.query.as_bytes());
    let found = pairs.find(|(key, value)| *key == name && !value.is_empty());
    let parsed = found.map(|(_, value)| value.parse()).transpose();
    parsed.map_err(|error| ErrorBody::invalid(format!("the query's {name} is not valid: {error}")))
}
