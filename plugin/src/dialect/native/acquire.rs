//! Acquiring a lease, and leaving none behind when that fails.

use std::time::Duration;

use bridge_wire::error::ErrorCode;
use bridge_wire::ids::{Generation, LeaseId};
use bridge_wire::lease::{self as wire, Acquire, Owner};
use serde::de::IgnoredAny;

use super::api::{self, ask, encode};
use super::installing::InstallNotes;
use super::records::grant;
use super::route::{LeaseAction, Route};
use crate::call::Call;
use crate::error::{Error, Result};
use crate::link::{self, Failure, RetryLimit};
use crate::types::grant::{Grant, Order};

/// How this plugin signs its leases, so that clean-up can tell them from others'.
pub const CLIENT: &str = "evermore-cloudflare-sandbox";

pub async fn acquire(call: &Call<'_>, order: &Order) -> Result<Grant> {
    let scope = &call.scope;
    let generation = Generation::from_random(call.random());
    let body = encode(&Acquire {
        generation: generation.clone(),
        owner: Owner {
            client: Some(CLIENT.into()),
            company_id: scope.company_id.clone(),
            environment_id: Some(scope.environment_id.clone()),
            run_id: Some(order.run_id.clone()),
            issue_id: scope.issue_id.clone(),
            agent_id: order.agent_id.clone(),
        },
        name: order.name.clone(),
        cwd: order.cwd.as_str().into(),
        previews: order.previews.clone(),
        keeping: order.keeping,
        spec: order.spec.clone(),
    });
    let mut id = order.id.clone();
    let may_change_id = order.name.is_none() && !order.keeping.reusable;
    let mut recorded = false;
    let preinstall = order.spec.preinstall.as_ref();
    let mut notes = InstallNotes::new(call, preinstall.map_or("", |it| &it.name));
    let attempt = async || {
        let before = std::mem::replace(&mut recorded, true);
        let result = api::ask_once::<wire::Lease>(call, &Route::acquire(&id), &body).await;
        recorded = before
            || result.as_ref().is_err_and(|f| {
                f.leaves_doubt() || f.is_under_way() || f.is(ErrorCode::NoCapacity)
            });
        if result.as_ref().is_err_and(|failure| failure.is(ErrorCode::Installing)) {
            notes.still_waiting();
        }
        // Cloudflare may fail every start under one id for minutes, while others start at once.
        if may_change_id
            && matches!(&result, Err(Failure::Bridge { body, .. }) if body.try_another_id)
        {
            id = LeaseId::for_run(&order.run_id, call.random(), call.config.normalize_id.0);
        }
        result
    };
    let result = link::persist(call, RetryLimit::FIRST_CONTACT, attempt).await;
    match result.inspect(|_| notes.done()) {
        Ok(record) => grant(call, record.generation != generation, &record),
        Err(failure) => {
            if recorded {
                // Nobody will get this lease. If the bridge doesn't hear that, it ends it later.
                let brief = call.within(Duration::from_secs(3));
                let route = Route::lease(&id, &generation, LeaseAction::Withdraw);
                _ = ask::<IgnoredAny>(&brief, RetryLimit::DIAGNOSIS, &route, &[]).await;
            }
            Err(explain(call, failure))
        }
    }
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
