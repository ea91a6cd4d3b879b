//! Acquiring a lease, and leaving none behind when that fails.

use std::time::Duration;

use bridge_wire::error::ErrorCode;
use bridge_wire::ids::{Generation, LeaseId};
use bridge_wire::lease::{self as wire, Acquire, Owner};
use serde::de::IgnoredAny;

use super::api::{ask, ask_once};
use super::installing::InstallNotes;
use super::records::grant;
use super::route::{LeaseAction, Route};
use crate::call::Call;
use crate::error::{Error, Kind, Result};
use crate::link::{self, Failure, Retry, RetryLimit};
use crate::platform::Severity;
use crate::types::grant::{Grant, Order};

/// How this plugin signs its leases, so that clean-up can tell them from others'.
pub const CLIENT: &str = "evermore-cloudflare-sandbox";
/// A start that has taken this long is taken to hang.
const HUNG_AFTER: Duration = Duration::from_secs(60);
/// How many starts that hang are given up. The one after them gets the usual time.
const MOST_HUNG_STARTS: u32 = 2;

pub async fn acquire(call: &Call<'_>, order: &Order) -> Result<Grant> {
    if let Some(generation) = order.attempt.clone() {
        match propose(call, order, generation).await {
            // What an earlier request for this attempt made has ended, and can't be made again.
            Err(error) if error.kind == Kind::LeaseLost => {}
            result => return result,
        }
    }
    propose(call, order, Generation::from_random(call.random())).await
}

async fn propose(call: &Call<'_>, order: &Order, generation: Generation) -> Result<Grant> {
    let body = Acquire {
        generation: generation.clone(),
        owner: Owner {
            client: Some(CLIENT.into()),
            company_id: call.company_id.clone(),
            environment_id: Some(call.environment_id.clone()),
            run_id: Some(order.run_id.clone()),
            issue_id: call.issue_id.clone(),
            agent_id: order.agent_id.clone(),
        },
        name: order.name.clone(),
        cwd: order.cwd.as_str().into(),
        previews: order.previews.clone(),
        keeping: order.keeping,
        spec: order.spec.clone(),
    };
    let mut id = order.id.clone();
    // Cloudflare may fail or hang every start under one id for minutes, while others start at once.
    let may_change_id = order.name.is_none() && !order.keeping.reusable;
    // Pulling an image or copying a lease is slow under any id.
    let is_quick = order.spec.image.is_none() && order.spec.fork_of.is_none();
    let mut spare_starts = if may_change_id && is_quick { MOST_HUNG_STARTS } else { 0 };
    let mut starting_since = None;
    let mut recorded = false;
    let mut notes =
        InstallNotes::new(call, order.spec.preinstall.as_ref().map_or("", |it| &it.name));
    let mut retry = Retry::new(RetryLimit::FIRST_CONTACT);
    loop {
        let route = Route::acquire(&id).json(&body);
        let failure = match link::in_time(call, ask_once::<wire::Lease>(call, &route)).await {
            Ok(record) => {
                notes.done();
                return grant(call, record.generation != generation, &record);
            }
            Err(failure) => failure,
        };
        recorded |=
            failure.leaves_doubt() || failure.is_under_way() || failure.is(ErrorCode::NoCapacity);
        if failure.is(ErrorCode::Installing) {
            notes.still_waiting();
        }
        let now = call.platform.now();
        starting_since = failure.is(ErrorCode::Starting).then(|| starting_since.unwrap_or(now));
        let hangs = spare_starts > 0
            && starting_since.take_if(|since| now - *since >= HUNG_AFTER).is_some();
        if hangs {
            call.log(
                Severity::Warning,
                &format!("lease {id} is not starting, so another id is tried"),
            );
            withdraw(call, &id, &generation).await;
            spare_starts -= 1;
            retry.progressed();
        }
        let has_ended = matches!(&failure, Failure::Bridge { body, .. } if body.try_another_id);
        if hangs || may_change_id && has_ended {
            id = LeaseId::for_run(&order.run_id, call.random(), call.config.normalize_id.0);
        }
        if let Err(failure) = retry.pause(call, failure).await {
            if recorded {
                withdraw(call, &id, &generation).await;
            }
            return Err(explain(call, failure));
        }
    }
}

/// For a lease that nobody will get. If the bridge doesn't hear this, it ends the lease later.
async fn withdraw(call: &Call<'_>, id: &LeaseId, generation: &Generation) {
    let brief = call.within(Duration::from_secs(3));
    let route = Route::lease(id, generation, LeaseAction::WITHDRAW);
    _ = ask::<IgnoredAny>(&brief, RetryLimit::DIAGNOSIS, &route).await;
}

fn explain(call: &Call, failure: Failure) -> Error {
    if !failure.awaits_script() {
        return failure.into_error(call);
    }
    let what = match failure.is(ErrorCode::Installing) {
        true => "installing the agent",
        false => "the set-up script",
    };
    let message = format!(
        "{what} is taking longer than this run could wait; the set-up goes on, and a later run will find its result"
    );
    Error { message, ..failure.into_error(call) }
        .with_hint("run again in a while, or raise timeoutMs to wait longer")
}
