//! The life of a lease, whichever bridge it is on.

use bridge_wire::ids::LeaseId;

use crate::call::Call;
use crate::config::AbsolutePath;
use crate::dialect;
use crate::error::{Error, Result};
use crate::lease::Lease;

/// Who keeps a lease alive: the caller by renewing it, or nobody.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tenure {
    #[default]
    Held,
    UntilIdle,
}

/// What the host asks for.
#[derive(Clone, Debug, Default)]
pub struct LeaseRequest {
    pub run_id: String,
    pub agent_id: Option<String>,
    pub workspace_id: Option<String>,
    pub cwd: Option<String>,
    pub expires_at: Option<u64>,
    pub tenure: Tenure,
}

/// A [`LeaseRequest`] with the config's decisions made, for a dialect to carry out.
#[derive(Clone, Debug)]
pub struct Order {
    pub id: LeaseId,
    pub run_id: String,
    pub agent_id: Option<String>,
    pub cwd: AbsolutePath,
    pub reusable: bool,
    pub expires_at: Option<u64>,
    pub tenure: Tenure,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    pub lease: Lease,
    pub expires_at: Option<u64>,
    pub renew_in_ms: Option<u64>,
}

/// What is known of a sandbox after a release or a destroy; see WIT's `ending`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Destroyed,
    Stopped,
    Kept,
    Unconfirmed,
}

impl Order {
    pub fn new(call: &Call, request: LeaseRequest, reusable: bool) -> Result<Self> {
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
        Ok(Self {
            id,
            run_id,
            agent_id,
            cwd: workspace(call, cwd.as_deref())?,
            reusable,
            expires_at,
            tenure,
        })
    }
}

pub async fn acquire(call: &Call<'_>, request: LeaseRequest) -> Result<Grant> {
    // A lease with a hard end is for one job. Were it shared, that end would be another run's too.
    let reusable = call.config.reuse_lease.0 && request.expires_at.is_none();
    let order = Order::new(call, request, reusable)?;
    dialect::on_any(call, async |dialect| dialect.acquire(call, &order).await).await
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
