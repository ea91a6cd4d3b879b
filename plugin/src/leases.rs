//! The life of a lease, whichever bridge it is on.

use bridge_wire::ids::LeaseId;

use crate::call::Call;
use crate::config::AbsolutePath;
use crate::dialect;
use crate::error::{Error, Result};
pub use crate::types::grant::{Ending, Grant, LeaseRequest, Tenure, Terms};
use crate::types::lease::Lease;

/// Makes the config's decisions about a request.
pub fn terms(call: &Call, request: LeaseRequest, reusable: bool) -> Result<Terms> {
    let normalize = call.config.normalize_id.0;
    let LeaseRequest { run_id, agent_id, workspace_id, cwd, expires_at, tenure } = request;
    let id = match reusable {
        true if call.scope.environment_id.is_empty() => {
            return Err(Error::invalid_request("a reusable lease needs an environment id"));
        }
        true => LeaseId::reusable(
            &call.scope.environment_id,
            workspace_id.as_deref(),
            agent_id.as_deref(),
            normalize,
        ),
        false => LeaseId::for_run(&run_id, call.random(), normalize),
    };
    let cwd = workspace(call, cwd.as_deref())?;
    Ok(Terms { id, run_id, agent_id, cwd, reusable, expires_at, tenure })
}

pub async fn acquire(call: &Call<'_>, request: LeaseRequest) -> Result<Grant> {
    // A lease with a hard end is for one job. Were it shared, that end would be another run's too.
    let reusable = call.config.reuse_lease.0 && request.expires_at.is_none();
    acquire_on(call, &terms(call, request, reusable)?).await
}

pub async fn acquire_on(call: &Call<'_>, terms: &Terms) -> Result<Grant> {
    dialect::on_any(call, async |dialect| dialect.acquire(call, terms).await).await
}

pub async fn resume(call: &Call<'_>, lease: &Lease, tenure: Tenure) -> Result<Grant> {
    dialect::of(lease).resume(call, lease, tenure).await
}

pub async fn renew(call: &Call<'_>, lease: &Lease) -> Result<Option<u64>> {
    dialect::of(lease).renew(call, lease).await
}

pub async fn release(call: &Call<'_>, lease: &Lease, cancel_active_work: bool) -> Result<Ending> {
    if lease.reusable && call.config.reuse_lease.0 {
        return dialect::of(lease).keep(call, lease, cancel_active_work).await;
    }
    destroy(call, lease).await
}

pub async fn destroy(call: &Call<'_>, lease: &Lease) -> Result<Ending> {
    dialect::of(lease).destroy(call, lease).await
}

pub async fn realize_workspace(
    call: &Call<'_>,
    lease: &Lease,
    fallback: Option<&str>,
) -> Result<String> {
    let path = workspace(call, lease.remote_cwd.as_deref().or(fallback))?;
    dialect::of(lease).make_directory(call, lease, path.as_str()).await
}

fn workspace(call: &Call, given: Option<&str>) -> Result<AbsolutePath> {
    match given.filter(|path| !path.trim().is_empty()) {
        Some(path) => AbsolutePath::parse(path).ok_or_else(|| {
            Error::invalid_request(format!(
                "the workspace {path:?} must be an absolute path without `..`"
            ))
        }),
        None => Ok(call.config.requested_cwd.clone()),
    }
}
