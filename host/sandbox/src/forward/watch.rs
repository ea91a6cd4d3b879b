//! Noticing that a lease has ended, for a way in that may have no connection open to tell it.

use std::time::Duration;

use host_runtime::{Environment, Error, ErrorKind, Lease, LeaseState, LeaseView, Result, word};

const INTERVAL: Duration = Duration::from_secs(5);

/// Returns once the bridge says so. Asking neither wakes the sandbox nor keeps it alive.
pub async fn lease_lost(environment: &Environment, lease: &Lease) -> Error {
    loop {
        match environment.show(&lease.id).await.and_then(|view| refuse_ended(&view)) {
            Err(error) if error.kind == ErrorKind::LeaseLost => return error,
            _ => tokio::time::sleep(INTERVAL).await,
        }
    }
}

/// Fails, with the reason, if the lease has ended.
pub fn refuse_ended(view: &LeaseView) -> Result<()> {
    if view.state != LeaseState::Ended {
        return Ok(());
    }
    let reason = view.end_reason.map(|reason| format!(" ({})", word(reason)));
    let message = format!("lease {} has ended{}", view.lease.id, reason.unwrap_or_default());
    Err(Error::new(ErrorKind::LeaseLost, "lease_lost", message)
        .with_hint("its sandbox is gone; `host-harness lease acquire` starts a new one"))
}
