//! The dialect of our own two bridges, as `docs/protocol.md` describes it.

pub mod api;
mod follow;
mod holders;
mod input;
pub mod route;
mod run;
pub mod session;

use std::time::Duration;

use async_trait::async_trait;
use bridge_wire::PREFIX;
use bridge_wire::command::{Directory, Start};
use bridge_wire::error::ErrorCode;
use bridge_wire::ids::{CommandId, Generation, LeaseId};
use bridge_wire::lease::{self as wire, Acquire, Ended, Health, Keep, Owner, Resume, capability};
use bridge_wire::spec::Network;

use self::api::{ask, encode};
use self::holders::{
    in_turn, knows_holders, left_to_another_run, renew_in, route_of, send, warn_of_sharing,
};
use self::route::{LeaseAction, Route};
use self::session::Session;
use super::interface::Dialect;
use crate::call::Call;
use crate::error::{Error, Kind, Result};
use crate::link::{self, Failure, RetryLimit};
use crate::platform::{Console, Method};
use crate::types::command::Status;
use crate::types::description::Description;
use crate::types::grant::{Ending, Grant, Tenure, Terms};
use crate::types::lease::{DialectState, Lease};

/// How this plugin signs its leases, so that clean-up can tell them from others'.
pub const CLIENT: &str = "evermore-cloudflare-sandbox";
/// What each of our bridges can do, besides what it lists itself.
const CAPABILITIES: [&str; 6] =
    ["reattach", "streamed-stdin", "signals", "receipts", "expiry", "register"];

pub struct Native;

#[async_trait(?Send)]
impl Dialect for Native {
    async fn describe(
        &self,
        call: &Call<'_>,
        limit: RetryLimit,
    ) -> std::result::Result<Description, Failure> {
        let Health { bridge, .. } = ask(call, limit, &Route::health(), &[]).await?;
        let unisolated = Error::new(Kind::Other, "not_isolated", "nothing is isolated: commands run as the bridge's user, with all of that user's files in reach")
            .with_hint("install bubblewrap (`apt install bubblewrap`) and restart the bridge");
        Ok(Description {
            capabilities: CAPABILITIES
                .map(String::from)
                .into_iter()
                .chain(bridge.capabilities)
                .collect(),
            limitations: (bridge.isolation == "none").then_some(unisolated).into_iter().collect(),
            kind: bridge.kind,
            version: Some(bridge.version),
        })
    }

    async fn refuses_strangers(&self, call: &Call<'_>) -> Result<bool> {
        let path = format!("{PREFIX}{}", Route::health().path);
        let attempt = async || {
            api::accept(
                call.platform.send(link::anonymous_request(call, Method::Get, &path, &[])).await?,
            )
            .await
        };
        match link::persist(call, RetryLimit::DIAGNOSIS, attempt).await {
            Ok(_) => Ok(false),
            Err(failure) if failure.is(ErrorCode::Unauthorized) => Ok(true),
            Err(failure) => Err(failure.into_error(call)),
        }
    }

    async fn acquire(&self, call: &Call<'_>, terms: &Terms) -> Result<Grant> {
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
            cwd: terms.cwd.as_str().into(),
            reusable: terms.reusable,
            held: terms.tenure == Tenure::Held,
            keep_alive: config.keep_alive.0,
            sleep_after_ms: config.sleep_after.millis(),
            expires_at: terms.expires_at,
            instance_type: config.instance_type.as_ref().map(|size| size.as_str().into()),
            // A bridge from before specs closes the network by this alone.
            internet: config.enable_internet.0 && terms.spec.network != Some(Network::None),
            spec: terms.spec.clone(),
            name: terms.name.clone(),
            spare_holders: true,
        });
        let route = Route::acquire(&terms.id);
        let mut recorded = false;
        let attempt = async || {
            let before = std::mem::replace(&mut recorded, true);
            let result = api::ask_once::<wire::Lease>(call, &route, &body).await;
            recorded = before
                || result.as_ref().is_err_and(|f| {
                    f.leaves_doubt() || f.is(ErrorCode::Starting) || f.is(ErrorCode::NoCapacity)
                });
            result
        };
        match link::persist(call, RetryLimit::FIRST_CONTACT, attempt).await {
            Ok(record) if record.generation != generation => Ok(grant(true, &record)),
            // After a lost reply, the turn may be that of a run which has joined since.
            Ok(record) => Ok(grant(false, &wire::Lease { turn: 0, ..record })),
            Err(failure) => {
                if recorded {
                    // Nobody will get this lease. If the bridge doesn't hear that, it ends it later.
                    let brief = call.within(Duration::from_secs(3));
                    _ = ask::<Ended>(
                        &brief,
                        RetryLimit::DIAGNOSIS,
                        &Route::lease(&terms.id, &generation, LeaseAction::Destroy).with("turn", 0),
                        &[],
                    )
                    .await;
                }
                Err(failure.into_error(call))
            }
        }
    }

    async fn find(&self, call: &Call<'_>, id: &LeaseId) -> Result<Lease> {
        Ok(lease_of(&look_up(call, id).await?))
    }

    async fn resume(&self, call: &Call<'_>, lease: &Lease, tenure: Tenure) -> Result<Grant> {
        let key = Some(Generation::from_random(call.random()));
        let body = encode(&Resume { held: tenure == Tenure::Held, key });
        Ok(grant(true, &in_turn(call, lease, LeaseAction::Resume, &body).await?))
    }

    async fn renew(&self, call: &Call<'_>, lease: &Lease) -> Result<Option<u64>> {
        let route = route_of(lease, LeaseAction::Renew)?.with_optional("holder", lease.holder());
        Ok(renew_in(&send(call, &route, &[]).await?, lease.holder()))
    }

    async fn can_stop_one_run(&self, call: &Call<'_>, lease: &Lease) -> Result<bool> {
        match lease.holder() {
            None => return Ok(false),
            // Nobody came before the first, and its request is refused if anybody came after.
            Some(holder) if holder == 0 || lease.can(capability::HOLDERS) => return Ok(true),
            Some(_) => {}
        }
        // The bridge may have been upgraded since it gave the lease.
        let Health { bridge, .. } = send(call, &Route::health(), &[]).await?;
        if !knows_holders(&bridge) {
            warn_of_sharing(call, lease, "is released with its commands left running");
        }
        Ok(knows_holders(&bridge))
    }

    async fn keep(&self, call: &Call<'_>, lease: &Lease, stop_commands: bool) -> Result<Ending> {
        let body = encode(&Keep { stop_commands });
        match in_turn::<wire::Lease>(call, lease, LeaseAction::Keep, &body).await {
            Ok(_) if stop_commands => Ok(Ending::Stopped),
            Ok(_) => Ok(Ending::Kept),
            // "Lost" may come before the sandbox is quite gone; only a destroy proves that.
            Err(error) if error.kind == Kind::LeaseLost => self.destroy(call, lease).await,
            Err(error) => left_to_another_run(call, lease, error),
        }
    }

    async fn destroy(&self, call: &Call<'_>, lease: &Lease) -> Result<Ending> {
        match in_turn(call, lease, LeaseAction::Destroy, &[]).await {
            Ok(Ended { deferred: true, .. }) => Ok(Ending::Stopped),
            Ok(_) => Ok(Ending::Destroyed),
            Err(error) => {
                let message =
                    format!("the end of lease {} is not confirmed: {}", lease.id, error.message);
                left_to_another_run(call, lease, Error { message, ..error })
            }
        }
    }

    async fn make_directory(&self, call: &Call<'_>, lease: &Lease, path: &str) -> Result<String> {
        let body = encode(&Directory { path: path.into() });
        let route = route_of(lease, LeaseAction::MakeDirectory)?;
        Ok(send::<Directory>(call, &route, &body).await?.path)
    }

    async fn execute(
        &self,
        call: &Call<'_>,
        lease: &Lease,
        start: Start,
        console: &dyn Console,
    ) -> Result<Status> {
        Session::new(call, lease, &CommandId::from_random(call.random()), console)?.run(start).await
    }
}

/// The bridge's record of the lease that `id` names now.
pub async fn look_up(call: &Call<'_>, id: &LeaseId) -> Result<wire::Lease> {
    ask(call, RetryLimit::FIRST_CONTACT, &Route::show(id), &[])
        .await
        .map_err(|failure| failure.into_error(call))
}

/// A record as a lease with no holder.
pub fn lease_of(record: &wire::Lease) -> Lease {
    Lease {
        id: record.id.clone(),
        remote_cwd: Some(record.remote_cwd.clone()),
        reusable: record.reusable,
        resumed: false,
        bridge: DialectState::Native {
            generation: record.generation.clone(),
            turn: record.turn,
            by_hand: true,
            capabilities: record.bridge.capabilities.clone(),
        },
    }
}

fn grant(resumed: bool, record: &wire::Lease) -> Grant {
    let holder = record.holder.unwrap_or(record.turn);
    Grant {
        lease: Lease { resumed, ..lease_of(record).held_by(holder) },
        expires_at: record.expires_at,
        renew_in_ms: renew_in(record, Some(holder)),
    }
}
