//! Refusing what the 0.1 and stock bridges can't do. Our own refuse for themselves.

use serde::de::DeserializeOwned;

use crate::call::Call;
use crate::dialect::native::api;
use crate::dialect::native::route::Route;
use crate::dialect::{self, is_another_kind};
use crate::error::{Error, Result};
use crate::link::RetryLimit;
use crate::types::lease::Lease;
use crate::wit::Bridge;

/// Asks the bridge what it is, and fails unless it has all of `needs`.
pub async fn require(call: &Call<'_>, needs: &[&str]) -> Result<Bridge> {
    let (_, bridge) = dialect::detect(call, RetryLimit::FIRST_CONTACT).await?;
    bridge.require(needs.iter().copied()).map(|()| bridge)
}

/// Fails unless one of our bridges gave the lease.
pub fn require_for(lease: &Lease, need: &str) -> Result<()> {
    if lease.is_native() { Ok(()) } else { Err(Error::lacks("older", need)) }
}

/// Sends a request that names no lease. Only if none of our bridges answers is it asked what does.
pub async fn ask<T: DeserializeOwned>(call: &Call<'_>, need: &str, route: &Route) -> Result<T> {
    let reply = api::ask(call, RetryLimit::FIRST_CONTACT, route).await;
    let reply = reply.map_err(|failure| failure.into_error(call));
    if reply.as_ref().is_err_and(is_another_kind) {
        require(call, &[need]).await?;
    }
    reply
}
