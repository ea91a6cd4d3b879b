//! The dialect of our own two bridges, as `docs/internals/protocol.md` describes it.

mod acquire;
pub mod api;
mod backlog;
mod follow;
mod holders;
mod input;
mod installing;
pub mod notices;
mod records;
pub mod route;
mod run;
pub mod session;
pub mod spending;
mod window;

use async_trait::async_trait;
use bridge_wire::command::{Directory, Start};
use bridge_wire::ids::{Generation, LeaseId};
use bridge_wire::lease::{self as wire, Ended, Health, Isolation, Keep, LeaseState, Resume};
use bridge_wire::{PREFIX, capability};

pub use self::acquire::CLIENT;
use self::api::{ask, send};
pub use self::holders::route_of;
use self::holders::{renew_in, route_as_holder};
use self::records::grant;
pub use self::records::{lease_of, look_up};
use self::route::{LeaseAction, Route};
use self::session::Session;
use super::interface::Dialect;
use crate::call::Call;
use crate::error::{Error, Kind, Result, one_line};
use crate::link::{self, Attempt, RetryLimit};
use crate::platform::{Console, Method};
use crate::types::grant::{Grant, Order};
use crate::types::lease::Lease;
use crate::wit::{Bridge, Ending, Status, Tenure};

/// What the protocol itself gives, as the host names it.
const CAPABILITIES: [&str; 6] =
    ["reattach", "streamed-stdin", "signals", "receipts", "expiry", "register"];

pub struct Native;

#[async_trait(?Send)]
impl Dialect for Native {
    async fn describe(&self, call: &Call<'_>, limit: RetryLimit) -> Attempt<Bridge> {
        let Health { bridge, .. } = ask(call, limit, &Route::health()).await?;
        let unisolated = Error::new(Kind::Other, "not_isolated", "nothing is isolated: commands run as the bridge's user, with all of that user's files in reach")
            .with_hint("start the bridge without `--isolation none`");
        let unisolated = (bridge.isolation == Isolation::None).then_some(unisolated);
        let caveat =
            bridge.caveat.map(|it| Error::new(Kind::Other, "isolation_caveat", one_line(&it)));
        let common = CAPABILITIES.into_iter().chain(capability::COMMON).map(String::from);
        Ok(Bridge {
            capabilities: common.chain(bridge.capabilities).collect(),
            limitations: Vec::from_iter(unisolated.or(caveat).map(Into::into)),
            isolation: bridge.isolation.into(),
            kind: bridge.kind,
            version: Some(bridge.version),
        })
    }

    async fn ask_as_stranger(&self, call: &Call<'_>) -> Attempt<()> {
        let path = format!("{PREFIX}{}", Route::health().path);
        let request = link::anonymous_request(call, Method::Get, &path);
        api::accept(call.platform.send(request).await?).await.map(drop)
    }

    async fn acquire(&self, call: &Call<'_>, order: &Order) -> Result<Grant> {
        acquire::acquire(call, order).await
    }

    async fn find(&self, call: &Call<'_>, id: &LeaseId) -> Result<Lease> {
        Ok(lease_of(&look_up(call, id).await?))
    }

    async fn resume(&self, call: &Call<'_>, lease: &Lease, tenure: Tenure) -> Result<Grant> {
        let key = Some(Generation::from_random(call.random()));
        let budget_nano_usd = call.config.budget_nano_usd();
        let body = Resume { held: tenure == Tenure::Held, key, budget_nano_usd };
        match send(call, &route_as_holder(lease, LeaseAction::RESUME)?.json(&body)).await {
            Ok(record) => grant(call, true, &record),
            // The host tries again only if it finds such words as "timed out".
            Err(error) if error.code == "starting" => {
                let message = format!("timed out while lease {} was waking", lease.id);
                Err(Error { message, ..error }.with_hint("it goes on waking, so try again"))
            }
            Err(error) => Err(error),
        }
    }

    async fn keep(&self, call: &Call<'_>, lease: &Lease, stop_commands: bool) -> Result<Ending> {
        // The lease may be from before the config asked for sleep.
        let sleep = call.config.sleeps();
        keep(call, lease, Keep { stop_commands, sleep, ..Keep::default() }).await
    }

    async fn destroy(&self, call: &Call<'_>, lease: &Lease) -> Result<Ending> {
        match send(call, &route_as_holder(lease, LeaseAction::DESTROY)?).await {
            Ok(Ended { deferred, spending, kept, .. }) => {
                kept.inspect(|kept| notices::name_kept_history(call, lease, kept));
                spending.inspect(|spending| spending::log_cost(call, lease, *spending));
                Ok(if deferred { Ending::Stopped } else { Ending::Destroyed })
            }
            Err(error) => {
                let message =
                    format!("the end of lease {} is not confirmed: {}", lease.id, error.message);
                Err(Error { message, ..error })
            }
        }
    }

    async fn make_directory(&self, call: &Call<'_>, lease: &Lease, path: &str) -> Result<String> {
        let route = route_of(lease, LeaseAction::MAKE_DIRECTORY)?;
        Ok(send::<Directory>(call, &route.json(&Directory { path: path.into() })).await?.path)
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

/// Says when to renew again, in milliseconds.
pub async fn renew(call: &Call<'_>, lease: &Lease) -> Result<Option<u64>> {
    let record = send(call, &route_as_holder(lease, LeaseAction::RENEW)?).await?;
    spending::warn_of_budget(call, &record);
    Ok(renew_in(&record))
}

/// Lets the lease's holder go, or for a lease that was found by its id every holder. The files stay
/// for a later run.
pub async fn keep(call: &Call<'_>, lease: &Lease, mut keep: Keep) -> Result<Ending> {
    let kept = async {
        if lease.holder().is_none() {
            let record: wire::Lease = send(call, &Route::show(&lease.id)).await?;
            keep.seen_holders = Some(record.holders.iter().map(|holder| holder.id).collect());
        }
        send::<wire::Lease>(call, &route_as_holder(lease, LeaseAction::KEEP)?.json(&keep)).await
    };
    match kept.await {
        Ok(record) => {
            spending::log_cost(call, lease, record.spending);
            let has_stopped = keep.stop_commands || record.state == LeaseState::Asleep;
            Ok(if has_stopped { Ending::Stopped } else { Ending::Kept })
        }
        // "Lost" may come before the sandbox is quite gone; only a destroy proves that.
        Err(error) if error.kind == Kind::LeaseLost => Native.destroy(call, lease).await,
        Err(error) => Err(error),
    }
}
