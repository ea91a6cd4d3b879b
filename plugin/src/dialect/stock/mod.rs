//! The dialect of Cloudflare's stock bridge, `@cloudflare/sandbox/bridge`.

mod api;

use async_trait::async_trait;
use bridge_wire::command::Start;
use bridge_wire::ids::LeaseId;

pub use self::api::Stock;
use super::interface::Dialect;
use super::older;
use super::wrapper::{Carrier, Sandbox};
use crate::call::Call;
use crate::error::{Error, Kind, Result};
use crate::link::{self, Attempt, RetryLimit};
use crate::platform::{Console, Severity};
use crate::types::grant::{Grant, Order};
use crate::types::lease::Lease;
use crate::wit::{Bridge, Ending, Status, Tenure};

const SLEEPS: &str = "the stock bridge ignores keepAlive and sleepAfter: a sandbox sleeps and loses its files when the Worker's own idle limit is reached";

#[async_trait(?Send)]
impl Dialect for Stock {
    async fn describe(&self, call: &Call<'_>, limit: RetryLimit) -> Attempt<Bridge> {
        link::persist(call, limit, async || api::health(call).await).await?;
        let mut bridge = older::describe("stock", None);
        bridge.limitations.push(Error::new(Kind::Unsupported, "no_keep_alive", SLEEPS).into());
        if self.refuses_strangers(call, limit).await? {
            link::persist(call, limit, async || api::new_id(call, true).await).await?;
        } else {
            let message = "the bridge has no token, so anyone can run commands on your account";
            let open = Error::new(Kind::Other, "open_to_all", message).with_hint(api::SET_TOKEN);
            bridge.limitations.insert(0, open.into());
        }
        Ok(bridge)
    }

    async fn ask_as_stranger(&self, call: &Call<'_>) -> Attempt<()> {
        api::new_id(call, false).await.map(drop)
    }

    async fn acquire(&self, call: &Call<'_>, order: &Order) -> Result<Grant> {
        older::check("stock", order)?;
        if call.config.keep_alive.0 {
            call.log(Severity::Warning, SLEEPS);
        }
        let attempt = async || api::new_id(call, true).await;
        let id = link::persist(call, RetryLimit::FIRST_CONTACT, attempt).await;
        older::take_up(call, self, id.map_err(|failure| failure.into_error(call))?, order).await
    }

    async fn find(&self, call: &Call<'_>, id: &LeaseId) -> Result<Lease> {
        older::find(call, self, id).await
    }

    async fn resume(&self, call: &Call<'_>, lease: &Lease, _: Tenure) -> Result<Grant> {
        Sandbox::of(call, self, lease).prepare(lease.remote_cwd.as_deref()).await?;
        Ok(older::grant(Lease { resumed: true, ..lease.clone() }))
    }

    async fn keep(&self, call: &Call<'_>, lease: &Lease, stop_commands: bool) -> Result<Ending> {
        if stop_commands { self.destroy(call, lease).await } else { Ok(Ending::Kept) }
    }

    async fn destroy(&self, call: &Call<'_>, lease: &Lease) -> Result<Ending> {
        self.discard(call, &lease.id).await.map(|()| Ending::Unconfirmed)
    }

    async fn make_directory(&self, call: &Call<'_>, lease: &Lease, path: &str) -> Result<String> {
        Sandbox::of(call, self, lease).prepare(Some(path)).await.map(|_| path.into())
    }

    async fn execute(
        &self,
        call: &Call<'_>,
        lease: &Lease,
        start: Start,
        console: &dyn Console,
    ) -> Result<Status> {
        Sandbox::of(call, self, lease).execute(start, console).await
    }
}
