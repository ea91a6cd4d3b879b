//! The routes of the current protocol.

use std::fmt::Display;
use std::str::FromStr;

use bridge_wire::error::ErrorBody;
use bridge_wire::ids::CommandId;
use bridge_wire::lease::Keep;
use bridge_wire::{MAX_BODY_BYTES, body};

use super::acquire;
use super::route::{Head, Listing, Route};
use crate::policy::Policy;
use crate::request::{Action, Request, Target};
use crate::response::Dialect;

const USUAL_PAGE: u64 = 100;
const LARGEST_PAGE: u64 = 1000;

pub fn route(
    policy: &Policy,
    head: &Head,
    path: &str,
    body: Option<&[u8]>,
) -> Result<Route, ErrorBody> {
    let parts: Vec<_> = path.split('/').collect();
    let (id, rest) = match (&*head.method, &parts[..]) {
        ("GET", ["health"]) => return Ok(Route::Health),
        ("GET", ["leases"]) => return listing(head).map(Route::List),
        (_, ["leases", id, rest @ ..]) => (id.parse().map_err(ErrorBody::invalid)?, rest),
        _ => return Err(head.no_route()),
    };
    let generation =
        rest.first().map(|text| text.parse()).transpose().map_err(ErrorBody::invalid)?;
    let target = Target { generation, holder: query(head, "holder")?, turn: query(head, "turn")? };
    let action = match (&*head.method, rest, body) {
        ("GET", [], _) => Action::Show,
        ("PUT", [], None) | ("POST", [_, "resume" | "keep"], None) => {
            return Ok(Route::ReadBody { limit: MAX_BODY_BYTES });
        }
        ("PUT", [], Some(body)) => {
            Action::Acquire(Box::new(acquire::checked(body::parse(body)?, policy)?))
        }
        ("POST", [_, "resume"], Some(body)) => Action::Resume(body::parse(body)?),
        ("POST", [_, "keep"], Some(body)) => {
            Action::Keep { stop_commands: body::parse::<Keep>(body)?.stop_commands }
        }
        ("POST", [_, "renew"], _) => Action::Renew,
        ("DELETE", [_], _) => Action::Destroy { if_idle_ms: query(head, "ifIdleMs")? },
        // The runner's other routes are the bridge's alone.
        (_, [_, "directories"], _) => Action::Relay,
        (_, [_, "commands", command, more @ ..], _)
            if more.iter().all(|it| it.chars().all(char::is_alphabetic)) =>
        {
            command.parse::<CommandId>().map_err(ErrorBody::invalid)?;
            Action::Relay
        }
        _ => return Err(head.no_route()),
    };
    let mut request = Request { dialect: Dialect::Current, target, action };
    if request.action != Action::Relay {
        return Ok(Route::Lease { id, request });
    }
    request.target.turn = None;
    let mark = if head.query.is_empty() { "" } else { "?" };
    let path = format!("/{}{mark}{}", rest[1..].join("/"), head.query);
    Ok(Route::Relay { id, request, path, limit: MAX_BODY_BYTES })
}

fn listing(head: &Head) -> Result<Listing, ErrorBody> {
    Ok(Listing {
        after: query(head, "after")?,
        limit: query(head, "limit")?.unwrap_or(USUAL_PAGE).clamp(1, LARGEST_PAGE) as usize,
        ended: query(head, "ended")?.unwrap_or(false),
    })
}

/// A query parameter; one that is empty counts as absent. No valid value needs an escape.
fn query<T: FromStr<Err: Display>>(head: &Head, name: &str) -> Result<Option<T>, ErrorBody> {
    let mut pairs = head.query.split('&').filter_map(|pair| pair.split_once('='));
    let found = pairs.find(|(key, value)| *key == name && !value.is_empty());
    let parsed = found.map(|(_, value)| value.parse()).transpose();
    parsed.map_err(|error| ErrorBody::invalid(format!("the query's {name} is not valid: {error}")))
}
