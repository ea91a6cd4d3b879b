//! The dialect of our own two bridges, as `docs/protocol.md` describes it.

mod acquire;
pub mod api;
mod backlog;
mod follow;
mod holders;
mod input;
mod installing;
mod records;
pub mod route;
mod run;
pub mod session;
pub mod spending;
mod under_way;
mod window;

use async_trait::async_trait;
use bridge_wire::PREFIX;
use bridge_wire::command::{Directory, Start};
use bridge_wire::error::ErrorCode;
use bridge_wire::ids::{Generation, LeaseId};
use bridge_wire::lease::{self as wire, Ended, Health, Keep, Resume, capability};

pub use self::acquire::CLIENT;
use self::api::{ask, encode, send};
pub use self::holders::route_of;
use self::holders::{in_turn, knows_holders, left_to_another_run, renew_in, warn_of_sharing};
use self::records::grant;
pub use self::records::{lease_of, look_up};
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
use crate::types::lease::Lease;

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
        acquire::acquire(call, terms).await
    }

    async fn find(&self, call: &Call<'_>, id: &LeaseId) -> Result<Lease> {
        Ok(lease_of(&look_up(call, id).await?))
    }

    async fn resume(&self, call: &Call<'_>, lease: &Lease, tenure: Tenure) -> Result<Grant> {
        let key = Some(Generation::from_random(call.random()));
        let budget_nano_usd = call.config.budget_nano_usd();
        let body = encode(&Resume { held: tenure == Tenure::Held, key, budget_nano_usd });
        match in_turn(call, lease, LeaseAction::Resume, &body).await {
            Ok(record) => Ok(grant(true, &record)),
            // The host tries again only if it finds such words as "timed out".
            Err(error) if error.code == "starting" => {
                let message = format!("timed out while lease {} was waking", lease.id);
                Err(Error { message, ..error }.with_hint("it goes on waking, so try again"))
            }
            Err(error) => Err(error),
        }
    }

    async fn renew(&self, call: &Call<'_>, lease: &Lease) -> Result<Option<u64>> {
        let route = route_of(lease, LeaseAction::Renew)?.with_optional("holder", lease.holder());
        let record = send(call, &route, &[]).await?;
        spending::warn_of_budget(call, &record);
        Ok(renew_in(&record, lease.holder()))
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
        // The lease may be from before the config asked for sleep.
        let sleep = call.config.when_idle.sleeps() && lease.can(capability::SLEEP);
        keep(call, lease, Keep { stop_commands, sleep }).await
    }

    async fn destroy(&self, call: &Call<'_>, lease: &Lease) -> Result<Ending> {
        match in_turn(call, lease, LeaseAction::Destroy, &[]).await {
            Ok(Ended { deferred, spending, .. }) => {
                spending::log_cost(call, lease, spending);
                Ok(if deferred { Ending::Stopped } else { Ending::Destroyed })
            }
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
        Session::unnamed(call, lease, console)?.run(start).await
    }
}

/// Lets the lease's holder go, and leaves the files for a later run.
pub async fn keep(call: &Call<'_>, lease: &Lease, keep: Keep) -> Result<Ending> {
    match in_turn::<wire::Lease>(call, lease, LeaseAction::Keep, &encode(&keep)).await {
        Ok(record) => {
            spending::log_cost(call, lease, record.spending);
            let has_stopped = keep.stop_commands || record.asleep_since.is_some();
            Ok(if has_stopped { Ending::Stopped } else { Ending::Kept })
        }
        // "Lost" may come before the sandbox is quite gone; only a destroy proves that.
        Err(error) if error.kind == Kind::LeaseLost => Native.destroy(call, lease).await,
        Err(error) => left_to_another_run(call, lease, error),
    }
}
