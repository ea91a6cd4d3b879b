//! Noticing that a lease has ended, for a way in that may have no connection open to tell it.

use std::time::Duration;

use crate::bindings::Lease;
use crate::environment::Environment;
use crate::error::{Error, ErrorKind};

const INTERVAL: Duration = Duration::from_secs(5);

/// Returns once the bridge says so. Asking neither wakes the sandbox nor keeps it alive.
pub async fn lease_lost(environment: &Environment, lease: &Lease) -> Error {
    let reason = loop {
        match environment.show(&lease.id).await {
            Ok(entry) if entry.state == "ended" => break entry.end_reason,
            Err(error) if error.kind == ErrorKind::LeaseLost => break None,
            _ => tokio::time::sleep(INTERVAL).await,
        }
    };
    let reason = reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
    Error::new(ErrorKind::LeaseLost, "lease_lost", format!("lease {} has ended{reason}", lease.id))
        .with_hint("its sandbox is gone; `host-harness lease acquire` starts a new one")
}
