//! WIT's `acquire`, `resume` and `finish`: a lease's own steps, and what an agent's run adds to them.

use bridge_wire::protocol::is_runner;

use crate::agents::{install, runner};
use crate::call::Call;
use crate::error::Result;
use crate::types::grant::Grant;
use crate::types::lease::{AgentRun, Lease};
use crate::wit::{Disposal, Ending, LeaseRequest, Purpose};
use crate::{leases, unfetched};

pub async fn acquire(call: &Call<'_>, request: &LeaseRequest) -> Result<Grant> {
    let Purpose::Adapter(adapter) = &request.purpose else {
        return leases::acquire(call, request, None).await;
    };
    let run = AgentRun { adapter: adapter.clone(), agent_id: request.agent_id.clone() };
    let grant = install::acquire_with(call, request, adapter).await?;
    if is_runner(adapter)
        && let Err(error) = runner::check(call, &grant.lease).await
    {
        return leases::give_back(call, &grant, error).await;
    }
    take_up(call, grant, Some(run)).await
}

pub async fn resume(call: &Call<'_>, lease: &Lease, request: &LeaseRequest) -> Result<Grant> {
    take_up(call, leases::resume(call, lease, request).await?, lease.agent.clone()).await
}

/// A run begins by emptying the workspace, so an earlier run's work must be out of it by then.
async fn take_up(call: &Call<'_>, mut grant: Grant, run: Option<AgentRun>) -> Result<Grant> {
    grant.lease.agent = run;
    if grant.lease.resumed
        && let Err(error) = unfetched::before_run(call, &grant.lease).await
    {
        return leases::give_back(call, &grant, error).await;
    }
    Ok(grant)
}

pub async fn finish(call: &Call<'_>, lease: &Lease, disposal: Disposal) -> Result<Ending> {
    let ending = leases::finish(call, lease, disposal).await?;
    if ending != Ending::Destroyed && disposal != Disposal::Retain {
        unfetched::after_run(call, lease).await;
    }
    Ok(ending)
}
