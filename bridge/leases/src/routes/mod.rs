//! The routes of `docs/internals/protocol.md`: from an HTTP request to what is to be done about it.

mod acquire;
mod current;
mod route;
mod v1;
mod visits;

use bridge_wire::ids::LeaseId;
use bridge_wire::ingress::Certificate;
use bridge_wire::lease::{Health, LeasePage};
use bridge_wire::snapshot::Snapshots;
use bridge_wire::{PREFIX, PREFIX_V1, PROTOCOL, protocol};
pub use route::{Head, Listing, Route};
pub use visits::{Visit, page as visit_page, visit};

use crate::ledger::Ledger;
use crate::policy::Policy;
use crate::response::{Dialect, Response};

/// The host is known under two names, and its 0.1 plugin uses its own.
const PREFIXES_V1: [&str; 2] = [PREFIX_V1, "/api/paperclip-sandbox/v1"];

fn under<'a>(prefix: &str, path: &'a str) -> Option<&'a str> {
    path.strip_prefix(prefix)?.strip_prefix('/')
}

fn under_v1(path: &str) -> Option<&str> {
    PREFIXES_V1.iter().find_map(|prefix| under(prefix, path))
}

/// How the client that asks for this path expects its errors.
pub fn dialect(path: &str) -> Dialect {
    if under_v1(path).is_some() { Dialect::V1 } else { Dialect::Current }
}

/// For a request whose token is good. `body` is None until a route has asked for it.
pub fn route(head: &Head, body: Option<&[u8]>) -> Route {
    let routed = match (under(PREFIX, &head.path), under_v1(&head.path)) {
        (Some(path), _) => current::route(head, path, body),
        (_, Some(path)) => v1::route(head, path, body),
        _ => {
            let asked = protocol::of_path(&head.path).unwrap_or(PROTOCOL);
            protocol::check(asked, PROTOCOL).and(Err(head.no_route()))
        }
    };
    routed.unwrap_or_else(|error| Route::Respond(Response::refusal(error, dialect(&head.path))))
}

pub fn snapshots<'a>(
    policy: &Policy,
    found: impl IntoIterator<Item = &'a Ledger>,
    now: u64,
) -> Response {
    let found = found.into_iter().filter_map(|ledger| ledger.snapshot.as_ref()?.view(policy, now));
    let mut snapshots: Vec<_> = found.collect();
    snapshots.sort_by(|a, b| a.name.cmp(&b.name));
    Response::ok(&Snapshots { snapshots })
}

pub fn health(policy: &Policy, live_leases: u32, certificate: Option<Certificate>) -> Response {
    match policy.limits.clone() {
        Ok(limits) => {
            Response::ok(&Health { bridge: policy.info(limits), live_leases, certificate })
        }
        Err(error) => Response::refusal(error, Dialect::Current),
    }
}

/// `found` is in the order of its ids and begins after the listing's. It may be longer than a page.
pub fn page<'a>(
    policy: &Policy,
    listing: &Listing,
    found: impl IntoIterator<Item = (&'a LeaseId, &'a Ledger)>,
    now: u64,
) -> Response {
    let mut found = found.into_iter();
    let page: Vec<_> = found.by_ref().take(listing.limit).collect();
    let next = found.next().and(page.last()).map(|(id, _)| (*id).clone());
    // A lease may have ended since it was found.
    let wanted = page.iter().filter(|(_, it)| listing.ended || it.live_generation().is_some());
    let leases = wanted.filter_map(|(id, ledger)| ledger.view(id, policy, now)).collect();
    Response::ok(&LeasePage { leases, next })
}
