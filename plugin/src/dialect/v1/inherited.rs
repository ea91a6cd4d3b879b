//! A lease that the 0.1 plugin acquired. Its metadata doesn't say which bridge gave it: a 0.1 one
//! of either brand, or one of ours through its 0.1 routes.

use async_trait::async_trait;
use bridge_wire::command::Start;
use bridge_wire::ids::LeaseId;

use super::api::V1;
use crate::call::Call;
use crate::dialect::interface::{Dialect, is_another_kind};
use crate::dialect::native::Native;
use crate::error::{Kind, Result};
use crate::link::{Failure, RetryLimit};
use crate::platform::Console;
use crate::types::command::Status;
use crate::types::description::Description;
use crate::types::grant::{Ending, Grant, Order};
use crate::types::lease::Lease;
use crate::types::request::Tenure;

pub struct Inherited;

/// A holder that no bridge ever gives out, so that such a lease can harm no run that has one.
const NO_RUN: u64 = (1 << 53) - 1;

/// The dialect to use, and the lease as that dialect knows it. On our own bridge that is the
/// current generation, as it would be for the 0.1 plugin.
async fn resolve(call: &Call<'_>, lease: &Lease) -> Result<(&'static dyn Dialect, Lease)> {
    let health = async |brand: V1| {
        brand
            .health(call, RetryLimit::OLDER_BRIDGE)
            .await
            .map_err(|failure| failure.into_error(call))
    };
    match health(V1::EVERMORE).await {
        Ok(health) if health.is_ours => {
            let found = Native.find(call, &lease.id).await?.held_by(NO_RUN);
            let remote_cwd = lease.remote_cwd.clone().or(found.remote_cwd);
            Ok((&Native, Lease { bridge: found.bridge, remote_cwd, ..lease.clone() }))
        }
        Ok(_) => Ok((&V1::EVERMORE, lease.clone())),
        Err(error) if is_another_kind(&error) => {
            health(V1::PAPERCLIP).await?;
            Ok((&V1::PAPERCLIP, lease.clone()))
        }
        Err(error) => Err(error),
    }
}

/// Keeps or destroys. Only our own bridge can call a lease lost here, and it has no such sandbox.
async fn end(call: &Call<'_>, lease: &Lease, keep: Option<bool>) -> Result<Ending> {
    match (resolve(call, lease).await, keep) {
        (Ok((dialect, lease)), Some(stop_commands)) => {
            dialect.keep(call, &lease, stop_commands).await
        }
        (Ok((dialect, lease)), None) => dialect.destroy(call, &lease).await,
        (Err(error), _) if error.kind == Kind::LeaseLost => Ok(Ending::Destroyed),
        (Err(error), _) => Err(error),
    }
}

/// What needs no lease is the 0.1 dialect's as it stands.
#[async_trait(?Send)]
impl Dialect for Inherited {
    async fn describe(
        &self,
        call: &Call<'_>,
        limit: RetryLimit,
    ) -> std::result::Result<Description, Failure> {
        V1::EVERMORE.describe(call, limit).await
    }

    async fn refuses_strangers(&self, call: &Call<'_>) -> Result<bool> {
        V1::EVERMORE.refuses_strangers(call).await
    }

    async fn acquire(&self, call: &Call<'_>, order: &Order) -> Result<Grant> {
        V1::EVERMORE.acquire(call, order).await
    }

    async fn find(&self, call: &Call<'_>, id: &LeaseId) -> Result<Lease> {
        V1::EVERMORE.find(call, id).await
    }

    async fn resume(&self, call: &Call<'_>, lease: &Lease, tenure: Tenure) -> Result<Grant> {
        let (dialect, lease) = resolve(call, lease).await?;
        dialect.resume(call, &lease, tenure).await
    }

    async fn renew(&self, _: &Call<'_>, _: &Lease) -> Result<Option<u64>> {
        Ok(None)
    }

    async fn can_stop_one_run(&self, call: &Call<'_>, lease: &Lease) -> Result<bool> {
        Ok(resolve(call, lease).await.is_ok_and(|(_, lease)| lease.holder().is_some()))
    }

    async fn keep(&self, call: &Call<'_>, lease: &Lease, stop_commands: bool) -> Result<Ending> {
        end(call, lease, Some(stop_commands)).await
    }

    async fn destroy(&self, call: &Call<'_>, lease: &Lease) -> Result<Ending> {
        end(call, lease, None).await
    }

    async fn make_directory(&self, call: &Call<'_>, lease: &Lease, path: &str) -> Result<String> {
        let (dialect, lease) = resolve(call, lease).await?;
        dialect.make_directory(call, &lease, path).await
    }

    async fn execute(
        &self,
        call: &Call<'_>,
        lease: &Lease,
        start: Start,
        console: &dyn Console,
    ) -> Result<Status> {
        let (dialect, lease) = resolve(call, lease).await?;
        dialect.execute(call, &lease, start, console).await
    }
}
