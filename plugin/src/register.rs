//! Reading a bridge's register of leases, and clearing out the forgotten ones.

use bridge_wire::error::ErrorCode;
use bridge_wire::ids::LeaseId;
use bridge_wire::lease::{Ended, Lease as Record, LeasePage, LeaseState};

use crate::call::Call;
use crate::dialect::native::route::{LeaseAction, Route};
use crate::dialect::native::{self, api};
use crate::dialect::{self, is_another_kind};
use crate::error::{Error, Kind, Result};
use crate::link::RetryLimit;
use crate::types::lease::Lease;
use crate::under_way::in_lanes;
use crate::wit::Ending;

const LARGEST_PAGE: u32 = 1000;
/// How many leases are asked about at once.
const AT_ONCE: usize = 16;

pub async fn list(
    call: &Call<'_>,
    after: Option<&str>,
    limit: u32,
    include_ended: bool,
) -> Result<LeasePage> {
    let route = Route::list()
        .with("limit", limit.clamp(1, LARGEST_PAGE))
        .with_optional("after", after.map(parse).transpose()?)
        .with_optional("ended", include_ended.then_some(true));
    let page = api::ask(call, RetryLimit::FIRST_CONTACT, &route).await;
    or_unsupported(call, page.map_err(|failure| failure.into_error(call))).await
}

pub async fn show(call: &Call<'_>, id: &str) -> Result<Record> {
    or_unsupported(call, native::look_up(call, &parse(id)?).await).await
}

pub async fn find(call: &Call<'_>, id: &str) -> Result<Lease> {
    let id = parse(id)?;
    dialect::on_any(call, async |dialect| dialect.find(call, &id).await).await
}

/// See WIT's `forgotten`.
pub async fn forgotten(call: &Call<'_>, idle_ms: u64) -> Result<Vec<Record>> {
    let mut found = Vec::new();
    let mut after = None::<LeaseId>;
    loop {
        let page = list(call, after.as_ref().map(LeaseId::as_str), LARGEST_PAGE, false).await?;
        let listed = page.leases.iter().filter(|record| is_forgotten(record, idle_ms));
        for checked in in_lanes(AT_ONCE, listed.map(|it| if_forgotten(call, &it.id, idle_ms))).await
        {
            found.extend(checked?);
        }
        match page.next {
            Some(next) if Some(&next) > after.as_ref() => after = Some(next),
            _ => return Ok(found),
        }
    }
}

/// A page has no commands, and may lag behind the lease's own record.
async fn if_forgotten(call: &Call<'_>, id: &LeaseId, idle_ms: u64) -> Result<Option<Record>> {
    match native::look_up(call, id).await {
        Err(error) if error.kind == Kind::LeaseLost => Ok(None),
        record => Ok(Some(record?).filter(|record| is_forgotten(record, idle_ms))),
    }
}

fn is_forgotten(record: &Record, idle_ms: u64) -> bool {
    record.owner.client.as_deref() == Some(native::CLIENT)
        && record.state == LeaseState::Running
        && !record.reusable
        && !record.sleeps
        && record.held_until.is_none()
        && record.now.saturating_sub(record.last_active_at) >= idle_ms
        && record.commands.iter().all(|command| command.exit.is_some())
}

/// See WIT's `disposal.destroy-if-unused`.
pub async fn destroy_if_unused(call: &Call<'_>, lease: &Lease) -> Result<Ending> {
    let route = native::route_of(lease, LeaseAction::DESTROY)?.with("ifIdleMs", 0);
    match api::ask::<Ended>(call, RetryLimit::LEASE, &route).await {
        Ok(_) => Ok(Ending::Destroyed),
        Err(failure) if failure.is(ErrorCode::LeaseBusy) => Ok(Ending::Kept),
        Err(failure) => Err(failure.into_error(call)),
    }
}

pub fn parse(id: &str) -> Result<LeaseId> {
    id.parse().map_err(Error::invalid_request)
}

/// Tells an older bridge, which has no register, from something that is no bridge.
async fn or_unsupported<T>(call: &Call<'_>, result: Result<T>) -> Result<T> {
    if result.as_ref().is_err_and(is_another_kind) {
        dialect::detect(call, RetryLimit::FIRST_CONTACT).await?;
        return Err(Error::needs_our_bridge("listing leases"));
    }
    result
}
