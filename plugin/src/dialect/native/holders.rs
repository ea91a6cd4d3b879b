//! Requests on behalf of one run, which must never act for another.
//!
//! A bridge that lists the `holders` capability goes by `holder`. An earlier one ignores that, and
//! refuses a request whose `turn` is not the lease's latest.

use bridge_wire::lease::{self as wire, BridgeInfo, LeaseState, capability};
use serde::de::DeserializeOwned;

use super::api::send;
use super::route::{LeaseAction, Route};
use crate::call::Call;
use crate::error::{Error, Result};
use crate::platform::Severity;
use crate::types::grant::Ending;
use crate::types::lease::{DialectState, Lease};

/// A lease survives this many failed renewals, less one.
const RENEWALS_PER_HOLD: u64 = 5;
/// Enough that no rounding leaves the charge short of the mark.
const PAST_WARNING_MS: u64 = 20;
const CHANGE: &str = "a confirmed change to a lease";

pub fn route_of(lease: &Lease, action: LeaseAction) -> Result<Route> {
    Ok(Route::lease(&lease.id, lease.generation(CHANGE)?, action))
}

/// Sends a request that names its holder and the lease's turn, so that a copy which the network
/// holds back into the next run does nothing.
///
/// A run's release or destroy of a reusable lease stays refused, since the latest turn is another
/// run's. No other run shares any other lease, a person means the lease as it is now, and a resume
/// stops nothing, so those look the turn up and ask again.
pub async fn in_turn<T: DeserializeOwned>(
    call: &Call<'_>,
    lease: &Lease,
    action: LeaseAction,
    body: &[u8],
) -> Result<T> {
    let DialectState::Native { generation, mut turn, .. } = lease.bridge.clone() else {
        return Err(Error::needs_our_bridge(CHANGE));
    };
    let route = route_of(lease, action)?;
    let may_ask_again =
        !lease.reusable || lease.holder().is_none() || matches!(action, LeaseAction::Resume);
    loop {
        let named = route.clone().with("turn", turn).with_optional("holder", lease.holder());
        let refusal = match send(call, &named, body).await {
            Err(error) if error.is_lease_busy() && may_ask_again => error,
            answered => return answered,
        };
        let now: wire::Lease = send(call, &Route::show(&lease.id), &[]).await?;
        let has_moved = now.turn != turn || now.generation != generation;
        if !has_moved || call.time_left().is_zero() {
            return Err(refusal);
        }
        turn = now.turn;
    }
}

/// What a failed release or destroy comes to: one that was refused for another run's sake is done.
pub fn left_to_another_run(call: &Call, lease: &Lease, error: Error) -> Result<Ending> {
    if !error.is_lease_busy() || lease.holder().is_none() {
        return Err(error);
    }
    warn_of_sharing(call, lease, "is left as it is, because another run has taken it up");
    Ok(Ending::Kept)
}

pub fn warn_of_sharing(call: &Call, lease: &Lease, outcome: &str) {
    let cause = "only a sandbox that the current bridge started can stop one run's commands alone";
    call.log(Severity::Warning, &format!("lease {} {outcome}: {cause}", lease.id));
}

pub fn knows_holders(bridge: &BridgeInfo) -> bool {
    bridge.capabilities.iter().any(|name| name == capability::HOLDERS)
}

/// When `holder` should renew its hold; none if it has no hold.
pub fn renew_in(record: &wire::Lease, holder: Option<u64>) -> Option<u64> {
    let is_held = match record.holder.or(holder).filter(|_| knows_holders(&record.bridge)) {
        Some(id) => record.holders.iter().any(|it| it.id == id && it.held_until.is_some()),
        None => record.held_until.is_some(),
    };
    // A budget's warning comes from a renewal, so one is made just after it is due.
    let warns_at = record.spending.and_then(|spending| spending.budget?.warns_at);
    let warns_in = warns_at
        .map_or(u64::MAX, |at| at.saturating_sub(record.now).saturating_add(PAST_WARNING_MS));
    (is_held && record.state == LeaseState::Running).then(|| renewal_period(record).min(warns_in))
}

/// The usual time from one renewal to the next.
pub fn renewal_period(record: &wire::Lease) -> u64 {
    record.bridge.limits.hold_ms / RENEWALS_PER_HOLD
}
