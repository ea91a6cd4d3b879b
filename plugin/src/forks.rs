//! New leases that start with the files of another.

use std::time::Duration;

use bridge_wire::capability;
use bridge_wire::ids::{LeaseId, LeaseRef, numbered};
use bridge_wire::spec::Spec;

use crate::call::Call;
use crate::config::Flag;
use crate::dialect::native::look_up;
use crate::error::{Error, Result};
use crate::platform::Severity;
use crate::types::grant::{Grant, Order};
use crate::types::lease::Lease;
use crate::under_way::in_lanes;
use crate::wit::{Disposal, LeaseRequest, WhenIdle};
use crate::{capabilities, leases, mismatch, orders};

const MOST_FORKS: u32 = 100;
/// How many are started or destroyed at once.
const LANES: usize = 8;
/// What is kept back from the call's budget, to destroy the forks in if one fails.
const CLEAN_UP: Duration = Duration::from_secs(15);

/// See WIT's `fork`.
pub async fn fork(
    call: &Call<'_>,
    source: &Lease,
    request: &LeaseRequest,
    count: u32,
) -> Result<Vec<Grant>> {
    if !(1..=MOST_FORKS).contains(&count) {
        let message = format!("the number of forks must be from 1 to {MOST_FORKS}, not {count}");
        return Err(Error::invalid_request(message));
    }
    capabilities::require_for(source, capability::SNAPSHOTS)?;
    let mut call = orders::narrowed(call, request)?;
    call.config.reuse_lease = Flag(false);
    let record = look_up(&call, &source.id).await?;
    if record.sleeps && request.when_idle == Some(WhenIdle::End) {
        let message = format!("lease {} sleeps when it is idle, and so do its forks", source.id);
        return Err(Error::invalid_request(message)
            .with_hint("leave that choice out, or start leases from a snapshot of it"));
    }
    leases::fit_to(&mut call, request, &record);
    mismatch::check_bounds(&call, &record)?;
    // All names are checked first, since a copy can take long.
    for name in (1..=count).filter_map(|number| name_of(request, number, count)) {
        name.parse::<LeaseId>().map_err(Error::invalid_request)?;
        leases::check_name(&call, &name).await?;
    }
    let making = call.leaving(CLEAN_UP);
    // The source may go on changing, so the others are forked from the first.
    let first = fork_once(&making, source, request, name_of(request, 1, count)).await?;
    let names = (2..=count).map(|number| name_of(request, number, count));
    let others =
        in_lanes(LANES, names.map(|name| fork_once(&making, &first.lease, request, name))).await;
    let failure = others.iter().find_map(|fork| fork.clone().err());
    let made = Vec::from_iter([first].into_iter().chain(others.into_iter().flatten()));
    let Some(error) = failure else { return Ok(made) };
    in_lanes(LANES, made.iter().map(|fork| discard(&call, &fork.lease))).await;
    Err(error)
}

fn name_of(request: &LeaseRequest, number: u32, count: u32) -> Option<String> {
    Some(numbered(request.name.as_ref()?, number, count))
}

async fn fork_once(
    call: &Call<'_>,
    source: &Lease,
    request: &LeaseRequest,
    name: Option<String>,
) -> Result<Grant> {
    let generation = source.generation("a fork")?.clone();
    let spec = Spec::fork_of(LeaseRef { id: source.id.clone(), generation });
    let request = LeaseRequest { cwd: source.remote_cwd.clone(), name, ..request.clone() };
    leases::place(call, &Order { spec, ..orders::complete(call, &request).await? }).await
}

/// Never fails, so that one fork which stays keeps no other from being destroyed.
async fn discard(call: &Call<'_>, fork: &Lease) -> Result<()> {
    if let Err(error) = leases::finish(call, fork, Disposal::Destroy).await {
        call.log(Severity::Warning, &error.to_string());
    }
    Ok(())
}
