//! New leases that start with the files of another.

use std::cell::{Cell, RefCell};
use std::pin::Pin;
use std::time::Duration;

use bridge_wire::lease::{Extras, LeaseRef, capability};
use futures_lite::future::zip;

use crate::call::Call;
use crate::dialect::native::look_up;
use crate::error::{Error, Result};
use crate::platform::Severity;
use crate::types::grant::{Grant, LeaseRequest, Order, Terms};
use crate::types::lease::Lease;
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
    request: LeaseRequest,
    count: u32,
) -> Result<Vec<Grant>> {
    if !(1..=MOST_FORKS).contains(&count) {
        let message = format!("the number of forks must be from 1 to {MOST_FORKS}, not {count}");
        return Err(Error::invalid_request(message));
    }
    capabilities::require_for(call, source, capability::SNAPSHOTS).await?;
    let record = look_up(call, &source.id).await?;
    mismatch::check_network(call, &record)?;
    // Where the config is silent, a fork sleeps and is limited as its source is.
    let budget = record.spending.and_then(|spending| Some(spending.budget?.nano_usd));
    let extras = Extras {
        sleeps: call.config.when_idle.sleeps() || record.sleeps,
        budget_nano_usd: call.config.budget_nano_usd().or(budget),
        ..Extras::default()
    };
    let making = call.leaving(CLEAN_UP);
    // The source may go on changing, so the others are forked from the first.
    let first = fork_once(&making, source, &request, &extras).await?;
    let (made, failure) = (RefCell::new(vec![first.clone()]), RefCell::new(None));
    let left = Cell::new(count - 1);
    in_lanes(&|| {
        Box::pin(async {
            while left.get() > 0 {
                left.set(left.get() - 1);
                match fork_once(&making, &first.lease, &request, &extras).await {
                    Ok(grant) => made.borrow_mut().push(grant),
                    Err(error) => {
                        left.set(0);
                        failure.borrow_mut().get_or_insert(error);
                    }
                }
            }
        })
    })
    .await;
    let Some(error) = failure.take() else { return Ok(made.take()) };
    let next = || made.borrow_mut().pop();
    in_lanes(&|| {
        Box::pin(async {
            while let Some(Grant { lease, .. }) = next() {
                if let Err(error) = leases::destroy(call, &lease).await {
                    call.log(Severity::Warning, &error.to_string());
                }
            }
        })
    })
    .await;
    Err(error)
}

async fn fork_once(
    call: &Call<'_>,
    source: &Lease,
    request: &LeaseRequest,
    extras: &Extras,
) -> Result<Grant> {
    let generation = source.generation("a fork")?.clone();
    let fork_of = Some(LeaseRef { id: source.id.clone(), generation });
    let draft = Order { extras: Extras { fork_of, ..extras.clone() }, ..Order::default() };
    let order = orders::confirm(call, draft).await?;
    let request = LeaseRequest { cwd: source.remote_cwd.clone(), ..request.clone() };
    leases::acquire_on(call, &Terms { order, ..leases::terms(call, request, false)? }).await
}

type Lane<'a> = Pin<Box<dyn Future<Output = ()> + 'a>>;

/// Runs several copies of a loop side by side, until all have ended.
async fn in_lanes<'a>(lane: &dyn Fn() -> Lane<'a>) {
    let both = |all, _| -> Lane<'a> {
        let pair = zip(all, lane());
        Box::pin(async { _ = pair.await })
    };
    (1..LANES).fold(lane(), both).await;
}
