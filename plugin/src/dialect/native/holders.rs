//! Requests on behalf of one run, which must never act for another.

use bridge_wire::lease::{self as wire, LeaseState};

use super::route::{LeaseAction, Route};
use crate::error::Result;
use crate::types::lease::Lease;

/// A lease survives this many failed renewals, less one.
const RENEWALS_PER_HOLD: u64 = 5;
/// Enough that no rounding leaves the charge short of the mark.
const PAST_WARNING_MS: u64 = 20;
const CHANGE: &str = "a confirmed change to a lease";

pub fn route_of(lease: &Lease, action: LeaseAction) -> Result<Route> {
    Ok(Route::lease(&lease.id, lease.generation(CHANGE)?, action))
}

/// The same, naming the lease's holder, so that a request which arrives late harms no later run.
pub fn route_as_holder(lease: &Lease, action: LeaseAction) -> Result<Route> {
    Ok(route_of(lease, action)?.with_optional("holder", lease.holder()))
}

/// When the holder that `record` was given to should renew its hold; none if it has no hold.
pub fn renew_in(record: &wire::Lease) -> Option<u64> {
    let is_held = match record.holder {
        Some(id) => record.holders.iter().any(|it| it.id == id && it.held_until.is_some()),
        None => record.held_until.is_some(),
    };
    let has_started = matches!(record.state, LeaseState::Running | LeaseState::Asleep);
    // A budget's warning comes from a renewal, so one is made just after it is due.
    let warns_at = record.spending.budget.and_then(|budget| budget.warns_at);
    let warns_in = warns_at
        .map_or(u64::MAX, |at| at.saturating_sub(record.now).saturating_add(PAST_WARNING_MS));
    (is_held && has_started).then(|| renewal_period(record).min(warns_in))
}

/// The usual time from one renewal to the next.
pub fn renewal_period(record: &wire::Lease) -> u64 {
    record.bridge.limits.hold_ms / RENEWALS_PER_HOLD
}
