//! Finding the lease that a person typed: a name, an id, or the start of an id.

use anyhow::Result;
use host_harness::{Details, Environment, Error, ErrorKind, Lease};

use super::progress;

pub async fn lease(environment: &Environment, typed: &str) -> Result<Lease> {
    look_up(typed, environment.resolve(typed)).await
}

pub async fn details(environment: &Environment, typed: &str) -> Result<Details> {
    look_up(typed, environment.details(typed)).await
}

/// The lease, with its details unless the bridge is too old to have any.
pub async fn lease_with_details(
    environment: &Environment,
    typed: &str,
) -> Result<(Lease, Option<Details>)> {
    let finding = async {
        match environment.details(typed).await {
            Err(error) if error.kind == ErrorKind::Unsupported => {
                Ok((environment.find(typed).await?, None))
            }
            details => details.map(|details| (details.entry.lease.clone(), Some(details))),
        }
    };
    look_up(typed, finding).await
}

async fn look_up<T>(typed: &str, call: impl Future<Output = host_harness::Result<T>>) -> Result<T> {
    match progress::during("finding the lease", call).await {
        Err(error) if error.kind == ErrorKind::LeaseLost => {
            let message = format!(
                "this bridge never had a lease {typed}, or it ended too long ago to be remembered"
            );
            let hint = "`host-harness lease list` shows its leases; for a lease on another bridge, add that bridge's --config";
            Err(Error::new(error.kind, &error.code, message).with_hint(hint).into())
        }
        found => Ok(found?),
    }
}
