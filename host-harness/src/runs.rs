//! The WIT interface `runs`. For a component from before it, each function falls back on `leases`
//! and on what hosts of that time decided for themselves.

use serde_json::Value;

use crate::bindings::{Disposal, Ending, Grant, Lease, LeaseRequest, Purpose};
use crate::environment::{Environment, invoke};
use crate::error::{Error, ErrorKind, Result};
use crate::provider::{Provider, interface, offline};

impl Environment {
    /// Acquires a lease, which the plugin shares and keeps only if that suits `purpose`.
    pub async fn begin(&self, request: &LeaseRequest, purpose: Purpose) -> Result<Grant> {
        if self.provider.exports("runs") {
            return Ok(invoke!(self, self.usual_limit(), runs.call_begin(request, purpose))?);
        }
        let mut environment = self.clone();
        if purpose == Purpose::Command || purpose == Purpose::Adapter && request.agent_id.is_none()
        {
            let mut config: Value = serde_json::from_str(&self.config).unwrap_or_default();
            config.as_object_mut().map(|config| config.remove("reuseLease"));
            environment.config = config.to_string();
        }
        environment.acquire(request).await
    }

    /// Ends a run, and stops its commands wherever that harms no other run.
    pub async fn finish(&self, lease: &Lease, disposal: Disposal, cancel: bool) -> Result<Ending> {
        if self.provider.exports("runs") {
            return Ok(invoke!(
                self,
                self.usual_limit(),
                runs.call_finish(lease, disposal, cancel)
            )?);
        }
        let ending = match disposal {
            Disposal::Release => self.release(lease, cancel).await?,
            Disposal::Destroy => self.destroy(lease).await?,
        };
        if cancel && ending == Ending::Unconfirmed {
            let message = format!("this older bridge can't confirm the end of lease {}", lease.id);
            return Err(Error::new(ErrorKind::Unsupported, "unconfirmed", message));
        }
        Ok(ending)
    }
}

impl Provider {
    /// A name for the hold that renewing `lease` extends; none if there is nothing to renew.
    pub async fn holder(&self, lease: &Lease) -> Result<Option<String>> {
        if !self.exports("runs") {
            return Ok(Some(lease.metadata_json()["bridgeLease"]["generation"].to_string()));
        }
        self.call(offline(), |mut live| async move {
            interface!(live, runs).call_holder(&mut live.store, lease).await
        })
        .await
    }
}
