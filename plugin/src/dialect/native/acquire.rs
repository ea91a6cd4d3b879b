//! Acquiring a lease, and leaving none behind when that fails.

use std::time::Duration;

use bridge_wire::error::ErrorCode;
use bridge_wire::ids::Generation;
use bridge_wire::lease::{self as wire, Acquire, Keeping, Owner};
use serde::de::IgnoredAny;

use super::api::{self, ask, encode};
use super::installing::InstallNotes;
use super::records::grant;
use super::route::{LeaseAction, Route};
use crate::call::Call;
use crate::error::{Error, Result};
use crate::link::{self, Failure, RetryLimit};
use crate::types::grant::{Grant, Tenure, Terms};

/// How this plugin signs its leases, so that clean-up can tell them from others'.
pub const CLIENT: &str = "evermore-cloudflare-sandbox";

pub async fn acquire(call: &Call<'_>, terms: &Terms) -> Result<Grant> {
    let (config, scope) = (&call.config, &call.scope);
    let generation = Generation::from_random(call.random());
    let body = encode(&Acquire {
        generation: generation.clone(),
        owner: Owner {
            client: Some(CLIENT.into()),
            company_id: scope.company_id.clone(),
            environment_id: Some(scope.environment_id.clone()),
            run_id: Some(terms.run_id.clone()),
            issue_id: scope.issue_id.clone(),
            agent_id: terms.agent_id.clone(),
        },
        name: terms.name.clone(),
        cwd: terms.cwd.as_str().into(),
        previews: terms.order.previews.clone(),
        keeping: Keeping {
            reusable: terms.reusable,
            held: terms.tenure == Tenure::Held,
            keep_alive: config.keep_alive.0,
            sleep_after_ms: config.sleep_after.millis(),
            sleeps: terms.order.sleeps,
            saving: wire::Saving::Always,
            expires_at: terms.expires_at,
            budget_nano_usd: terms.order.budget_nano_usd,
        },
        spec: terms.order.spec.clone(),
    });
    let route = Route::acquire(&terms.id);
    let mut recorded = false;
    let preinstall = terms.order.spec.preinstall.as_ref();
    let mut notes = InstallNotes::new(call, preinstall.map_or("", |it| &it.name));
    let attempt = async || {
        let before = std::mem::replace(&mut recorded, true);
        let result = api::ask_once::<wire::Lease>(call, &route, &body).await;
        recorded = before
            || result.as_ref().is_err_and(|f| {
                f.leaves_doubt() || f.is_under_way() || f.is(ErrorCode::NoCapacity)
            });
        if result.as_ref().is_err_and(|failure| failure.is(ErrorCode::Installing)) {
            notes.still_waiting();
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
                let route = Route::lease(&terms.id, &generation, LeaseAction::Withdraw);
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
