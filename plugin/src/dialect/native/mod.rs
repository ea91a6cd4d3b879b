//! The dialect of our own two bridges, as `docs/protocol.md` describes it.

pub mod api;
mod follow;
mod input;
pub(super) mod latest;
pub mod session;

use std::time::Duration;

use async_trait::async_trait;
use bridge_wire::PREFIX;
use bridge_wire::command::{Directory, Start};
use bridge_wire::error::ErrorCode;
use bridge_wire::ids::{CommandId, Generation, LeaseId};
use bridge_wire::lease::{self as wire, Acquire, Ended, Health, Keep, LeaseState, Owner, Resume};
use serde::de::DeserializeOwned;

use self::api::{ask, encode, lease_route};
use self::session::Session;
use super::Dialect;
use crate::call::Call;
use crate::commands::Status;
use crate::diagnosis::Description;
use crate::error::{Error, Kind, Result};
use crate::lease::{Bridge, Lease};
use crate::leases::{Ending, Grant, Order, Tenure};
use crate::link::{self, Failure, Patience};
use crate::platform::{Console, Method};

/// How this plugin signs its leases, so that clean-up can tell them from others'.
pub const CLIENT: &str = "evermore-cloudflare-sandbox";
/// What each of our bridges can do, besides what it lists itself.
const CAPABILITIES: [&str; 6] =
    ["reattach", "streamed-stdin", "signals", "receipts", "expiry", "register"];
/// A lease survives this many failed renewals, less one.
const RENEWALS_PER_HOLD: u64 = 5;

pub struct Native;

#[async_trait(?Send)]
impl Dialect for Native {
    async fn describe(
        &self,
        call: &Call<'_>,
        patience: Patience,
    ) -> std::result::Result<Description, Failure> {
        let Health { bridge, .. } = ask(call, patience, Method::Get, "/health", &[]).await?;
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
        let path = format!("{PREFIX}/health");
        let attempt = async || {
            api::accept(
                call.platform.send(link::anonymous_request(call, Method::Get, &path, &[])).await?,
            )
            .await
        };
        match link::persist(call, Patience::DIAGNOSIS, attempt).await {
            Ok(_) => Ok(false),
            Err(failure) if failure.is(ErrorCode::Unauthorized) => Ok(true),
            Err(failure) => Err(failure.into_error(call)),
        }
    }

    async fn acquire(&self, call: &Call<'_>, order: &Order) -> Result<Grant> {
        let (config, scope) = (&call.config, &call.scope);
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
            cwd: order.cwd.as_str().into(),
            reusable: order.reusable,
            held: order.tenure == Tenure::Held,
            keep_alive: config.keep_alive.0,
            sleep_after_ms: config.sleep_after.millis(),
            expires_at: order.expires_at,
            instance_type: config.instance_type.as_ref().map(|size| size.as_str().into()),
            internet: config.enable_internet.0,
            spec: Default::default(),
            name: None,
            spare_holders: false,
        });
        let route = format!("/leases/{}", order.id);
        let mut recorded = false;
        let attempt = async || {
            let before = std::mem::replace(&mut recorded, true);
            let result = api::ask_once::<wire::Lease>(call, Method::Put, &route, &body).await;
            recorded = before
                || result.as_ref().is_err_and(|f| {
                    f.leaves_doubt() || f.is(ErrorCode::Starting) || f.is(ErrorCode::NoCapacity)
                });
            result
        };
        match link::persist(call, Patience::FIRST_CONTACT, attempt).await {
            Ok(lease) => Ok(grant(lease.generation != generation, &lease)),
            Err(failure) => {
                if recorded {
                    // Nobody will get this lease. If the bridge doesn't hear that, it ends it later.
                    let brief = call.within(Duration::from_secs(3));
                    _ = ask::<Ended>(
                        &brief,
                        Patience::DIAGNOSIS,
                        Method::Delete,
                        &format!("{route}/{generation}?turn=0"),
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
        let body = encode(&Resume { held: tenure == Tenure::Held, key: None });
        Ok(grant(true, &in_turn(call, lease, Method::Post, "/resume", &body).await?))
    }

    async fn renew(&self, call: &Call<'_>, lease: &Lease) -> Result<Option<u64>> {
        Ok(renew_in(&post(call, lease, "/renew", &[]).await?))
    }

    async fn keep(&self, call: &Call<'_>, lease: &Lease, stop_commands: bool) -> Result<Ending> {
        let body = encode(&Keep { stop_commands });
        match in_turn::<wire::Lease>(call, lease, Method::Post, "/keep", &body).await {
            Ok(_) if stop_commands => Ok(Ending::Stopped),
            Ok(_) => Ok(Ending::Kept),
            // "Lost" may come before the sandbox is quite gone; only a destroy proves that.
            Err(error) if error.kind == Kind::LeaseLost => self.destroy(call, lease).await,
            Err(error) => Err(error),
        }
    }

    async fn destroy(&self, call: &Call<'_>, lease: &Lease) -> Result<Ending> {
        let ended = in_turn::<Ended>(call, lease, Method::Delete, "", &[]).await;
        ended.map(|_| Ending::Destroyed).map_err(|error| Error {
            message: format!("the end of lease {} is not confirmed: {}", lease.id, error.message),
            ..error
        })
    }

    async fn make_directory(&self, call: &Call<'_>, lease: &Lease, path: &str) -> Result<String> {
        let body = encode(&Directory { path: path.into() });
        Ok(post::<Directory>(call, lease, "/directories", &body).await?.path)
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

async fn post<T: DeserializeOwned>(
    call: &Call<'_>,
    lease: &Lease,
    action: &str,
    body: &[u8],
) -> Result<T> {
    let route = lease_route(lease, action)? + action;
    ask(call, Patience::LEASE, Method::Post, &route, body)
        .await
        .map_err(|failure| failure.into_error(call))
}

/// Sends a request that names the lease's turn, so that a copy which the network holds back into
/// the next run does nothing. A caller that is here to see the refusal is no such copy, and goes on.
async fn in_turn<T: DeserializeOwned>(
    call: &Call<'_>,
    lease: &Lease,
    method: Method,
    action: &str,
    body: &[u8],
) -> Result<T> {
    let Bridge::Native { generation, mut turn, .. } = lease.bridge.clone() else {
        return Err(Error::needs_our_bridge("a confirmed change to a lease"));
    };
    let route = format!("/leases/{}", lease.id);
    let sent = async {
        loop {
            let path = format!("{route}/{generation}{action}?turn={turn}");
            let refusal = match ask(call, Patience::LEASE, method, &path, body).await {
                Err(failure) if failure.is(ErrorCode::LeaseBusy) => failure,
                answered => return answered,
            };
            let now: wire::Lease = ask(call, Patience::LEASE, Method::Get, &route, &[]).await?;
            let is_news = now.turn != turn || now.generation != generation;
            if !is_news || call.time_left().is_zero() {
                return Err(refusal);
            }
            turn = now.turn;
        }
    };
    sent.await.map_err(|failure| failure.into_error(call))
}

/// The bridge's record of the lease that `id` names now.
pub async fn look_up(call: &Call<'_>, id: &LeaseId) -> Result<wire::Lease> {
    ask(call, Patience::FIRST_CONTACT, Method::Get, &format!("/leases/{id}"), &[])
        .await
        .map_err(|failure| failure.into_error(call))
}

pub fn lease_of(record: &wire::Lease) -> Lease {
    Lease {
        id: record.id.clone(),
        remote_cwd: Some(record.remote_cwd.clone()),
        reusable: record.reusable,
        resumed: false,
        bridge: Bridge::Native {
            generation: record.generation.clone(),
            turn: record.turn,
            capabilities: record.bridge.capabilities.clone(),
        },
    }
}

fn grant(resumed: bool, record: &wire::Lease) -> Grant {
    Grant {
        lease: Lease { resumed, ..lease_of(record) },
        expires_at: record.expires_at,
        renew_in_ms: renew_in(record),
    }
}

fn renew_in(record: &wire::Lease) -> Option<u64> {
    let held = record.held_until.is_some() && record.state == LeaseState::Running;
    held.then_some(record.bridge.limits.hold_ms / RENEWALS_PER_HOLD)
}
