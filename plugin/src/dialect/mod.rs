//! The kinds of bridge, and choosing between them.

mod interface;
pub mod native;
mod older;
pub mod sse;
pub mod stock;
pub mod v1;
mod watch;
pub mod wrapper;

pub use self::interface::{Dialect, is_another_kind};
use self::v1::V1;
use crate::call::Call;
use crate::error::Result;
use crate::link::RetryLimit;
use crate::types::lease::{Brand, DialectState, Lease};
use crate::wit::Bridge;

/// In the order in which a bridge is asked whether it is one.
const DIALECTS: [&dyn Dialect; 4] = [&native::Native, &V1::EVERMORE, &V1::PAPERCLIP, &stock::Stock];

/// A holder that no bridge ever gives out, so that such a lease can harm no run that has one.
const NO_RUN: u64 = (1 << 53) - 1;

/// The dialect that reaches a lease, and the lease as that dialect knows it.
pub async fn of(call: &Call<'_>, lease: &Lease) -> Result<(&'static dyn Dialect, Lease)> {
    let dialect: &dyn Dialect = match lease.bridge {
        DialectState::Native { .. } => &native::Native,
        DialectState::V1 { brand: Brand::Evermore, .. } => &V1::EVERMORE,
        DialectState::V1 { brand: Brand::Paperclip, .. } => &V1::PAPERCLIP,
        DialectState::Stock { .. } => &stock::Stock,
        DialectState::Inherited => return of_inherited(call, lease).await,
    };
    Ok((dialect, lease.clone()))
}

/// The 0.1 plugin's metadata doesn't say which bridge gave a lease: a 0.1 one of either brand, or one
/// of ours through its 0.1 routes. On ours it means the current generation, as for the 0.1 plugin.
async fn of_inherited(call: &Call<'_>, lease: &Lease) -> Result<(&'static dyn Dialect, Lease)> {
    let health = async |brand: V1| {
        let health = brand.health(call, RetryLimit::OLDER_BRIDGE).await;
        health.map_err(|failure| failure.into_error(call))
    };
    match health(V1::EVERMORE).await {
        Ok(health) if health.is_ours => {
            let found = native::Native.find(call, &lease.id).await?.held_by(NO_RUN);
            let remote_cwd = lease.remote_cwd.clone().or(found.remote_cwd);
            Ok((&native::Native, Lease { bridge: found.bridge, remote_cwd, ..lease.clone() }))
        }
        Ok(_) => Ok((&V1::EVERMORE, lease.clone())),
        Err(error) if is_another_kind(&error) => {
            health(V1::PAPERCLIP).await?;
            Ok((&V1::PAPERCLIP, lease.clone()))
        }
        Err(error) => Err(error),
    }
}

/// Finds out which kind of bridge the config names.
pub async fn detect(call: &Call<'_>, limit: RetryLimit) -> Result<(&'static dyn Dialect, Bridge)> {
    let mut first = None;
    for dialect in DIALECTS {
        match dialect.describe(call, limit).await.map_err(|failure| failure.into_error(call)) {
            Ok(bridge) => return Ok((dialect, bridge)),
            Err(error) if is_another_kind(&error) => first.get_or_insert(error),
            Err(error) => return Err(error),
        };
    }
    Err(first.expect("there is at least one dialect"))
}

/// Does `act` on our own bridge, which then costs no round trip to recognise, or else on whichever
/// kind the bridge turns out to be.
pub async fn on_any<T>(call: &Call<'_>, act: impl AsyncFn(&dyn Dialect) -> Result<T>) -> Result<T> {
    match act(&native::Native).await {
        Err(error) if is_another_kind(&error) => {
            act(detect(call, RetryLimit::FIRST_CONTACT).await?.0).await
        }
        result => result,
    }
}
