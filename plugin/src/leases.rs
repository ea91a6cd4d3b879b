//! The life of a lease, whichever bridge it is on.

use bridge_wire::ids::LeaseId;
use bridge_wire::spec::Spec;

use crate::call::Call;
use crate::config::AbsolutePath;
use crate::dialect::{self, native};
use crate::error::{Error, Kind, Result};
use crate::platform::Severity;
use crate::types::grant::Order;
pub use crate::types::grant::{Disposal, Ending, Grant, LeaseRequest, Purpose, Tenure, Terms};
use crate::types::lease::{DialectState, Lease};
use crate::{capabilities, mismatch, orders};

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
    Ok(Terms {
        id,
        run_id,
        agent_id,
        cwd,
        reusable,
        expires_at,
        tenure,
        order: Order::default(),
        name: None,
    })
}

pub async fn acquire(call: &Call<'_>, request: LeaseRequest) -> Result<Grant> {
    begin(call, request, Purpose::Run).await
}

/// See WIT's `begin`.
pub async fn begin(call: &Call<'_>, request: LeaseRequest, purpose: Purpose) -> Result<Grant> {
    begin_with(call, request, purpose, Spec::default()).await
}

/// The same, with a spec.
pub async fn begin_with(
    call: &Call<'_>,
    request: LeaseRequest,
    purpose: Purpose,
    spec: Spec,
) -> Result<Grant> {
    let reusable = call.config.reuse_lease.0 && purpose.may_share(&request);
    let usual = terms(call, request.clone(), reusable)?;
    let wanted = Terms { order: order(call, &request, purpose, spec).await?, ..usual };
    match acquire_on(call, &wanted).await {
        Err(error) if reusable && error.is_lease_busy() => {
            let message = format!(
                "another run holds lease {} or has left work in it, and it is of another kind than the config now asks for, so this run gets a sandbox that is not kept",
                wanted.id
            );
            call.log(Severity::Warning, &message);
            acquire_on(call, &Terms { order: wanted.order, ..terms(call, request, false)? }).await
        }
        result => result,
    }
}

/// All that the config and `spec` ask for.
pub async fn order(
    call: &Call<'_>,
    request: &LeaseRequest,
    purpose: Purpose,
    spec: Spec,
) -> Result<Order> {
    let mut draft = orders::draft(call, spec)?;
    draft.sleeps &= !purpose.is_login(request);
    orders::with_previews(call, draft).await
}

pub async fn acquire_on(call: &Call<'_>, terms: &Terms) -> Result<Grant> {
    dialect::on_any(call, async |dialect| dialect.acquire(call, terms).await).await
}

pub async fn resume(call: &Call<'_>, lease: &Lease, tenure: Tenure) -> Result<Grant> {
    let wanted = orders::draft(call, Spec::default())?;
    if !lease.is_native() {
        // The 0.1 plugin's leases may be on any bridge, ours included.
        let needs: Vec<_> = orders::with_previews(call, wanted.clone()).await?.needs().collect();
        if !needs.is_empty() {
            capabilities::require(call, &needs).await?;
        }
    }
    // Looked at first, so that a lease with a more open network is not even woken.
    if wanted.spec.egress.is_some() {
        mismatch::check_network(call, &native::look_up(call, &lease.id).await?)?;
    }
    dialect::of(lease).resume(call, lease, tenure).await
}

pub async fn renew(call: &Call<'_>, lease: &Lease) -> Result<Option<u64>> {
    dialect::of(lease).renew(call, lease).await
}

pub async fn release(call: &Call<'_>, lease: &Lease, cancel_active_work: bool) -> Result<Ending> {
    match is_kept(call, lease) {
        true => dialect::of(lease).keep(call, lease, cancel_active_work).await,
        false => destroy(call, lease).await,
    }
}

/// See WIT's `finish`.
pub async fn finish(
    call: &Call<'_>,
    lease: &Lease,
    disposal: Disposal,
    cancel_active_work: bool,
) -> Result<Ending> {
    let dialect = dialect::of(lease);
    let ending = if disposal == Disposal::Release && is_kept(call, lease) {
        let stop_commands = cancel_active_work || dialect.can_stop_one_run(call, lease).await?;
        dialect.keep(call, lease, stop_commands).await?
    } else {
        dialect.destroy(call, lease).await?
    };
    match ending {
        Ending::Unconfirmed if cancel_active_work => {
            let message = format!(
                "the bridge was asked to end lease {}, but this older bridge can't confirm that its work has stopped",
                lease.id
            );
            Err(Error::new(Kind::Unsupported, "unconfirmed", message)
                .with_hint("deploy the current bridge to get receipts"))
        }
        _ => Ok(ending),
    }
}

/// See WIT's `holder`.
pub fn holder(lease: &Lease) -> Option<String> {
    match &lease.bridge {
        DialectState::Native { generation, holder, .. } => Some(format!("{generation}/{holder}")),
        _ => None,
    }
}

/// Whether a release leaves the lease for a later run.
pub fn is_kept(call: &Call, lease: &Lease) -> bool {
    lease.reusable && call.config.reuse_lease.0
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
