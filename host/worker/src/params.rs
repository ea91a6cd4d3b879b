//! The parameters that the environment methods share.

use std::sync::Arc;

use host_sandbox::{Environment, Lease, Scope};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::rpc::{Failure, Request};
use crate::state::Worker;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Common {
    company_id: Option<String>,
    environment_id: Option<String>,
    issue_id: Option<String>,
    config: Value,
}

impl Worker {
    /// The environment that a request is about.
    pub async fn environment(&self, request: &Request) -> Result<Environment, Failure> {
        let Common { company_id, environment_id, issue_id, mut config } = request.params()?;
        let mut state_folder = None;
        if request.is_for_this_machine() {
            let folder;
            (config, folder) = self.on_this_machine(config, company_id.as_deref()).await?;
            state_folder = Some(folder);
        }
        let environment_id = environment_id.unwrap_or_default();
        let scope = Scope { company_id, environment_id, issue_id, state_folder };
        Ok(Environment::new(&self.provider, &config, scope)
            .observed_by(Arc::new(self.outbox.clone())))
    }
}

/// A lease as the host stores it, whether beside the other parameters or as `lease`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StoredLease {
    provider_lease_id: Option<String>,
    #[serde(alias = "leaseMetadata")]
    metadata: Option<Map<String, Value>>,
}

impl StoredLease {
    /// None if the host has a record of a lease that was never given.
    pub fn lease(self) -> Option<Lease> {
        let metadata = Value::Object(self.metadata.unwrap_or_default()).to_string();
        self.provider_lease_id.filter(|id| !id.is_empty()).map(|id| Lease { id, metadata })
    }

    pub fn required(self) -> Result<Lease, Failure> {
        self.lease().ok_or_else(|| Failure::invalid_params("the lease has no providerLeaseId"))
    }
}

/// A timeout as JavaScript gives it. Zero or less leaves the choice to the config.
pub fn timeout_ms(given: Option<f64>) -> Option<u64> {
    given.filter(|ms| *ms > 0.0).map(|ms| ms.ceil() as u64)
}

/// An RFC 3339 time, in milliseconds since the epoch.
pub fn epoch_ms(text: &str) -> Option<u64> {
    text.parse::<jiff::Timestamp>().ok()?.as_millisecond().try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_means_the_same_in_any_zone_and_nothing_without_one() {
        for text in [
            "2030-01-01T00:00:00.250Z",
            "2030-01-01T05:30:00.25+05:30",
            "2029-12-31T16:00:00.250-08:00",
        ] {
            assert_eq!(epoch_ms(text), Some(1_893_456_000_250), "{text}");
        }
        for text in
            ["", "soon", "2030-01-01", "2030-01-01T00:00:00", "2030-13-01T00:00:00Z", "éééééé"]
        {
            assert_eq!(epoch_ms(text), None, "{text}");
        }
    }
}
