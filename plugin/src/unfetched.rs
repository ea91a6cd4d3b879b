//! Keeping the work of an agent whose host did not fetch it, and saying how to get it.
//!
//! The bridge lets no such lease end. A reusable one has its workspace emptied by the next run, so
//! its files are first copied to a sleeping lease of their own.

use bridge_wire::ids::{LeaseId, LeaseRef};
use bridge_wire::lease::Lease as Record;
use bridge_wire::spec::Spec;

use crate::call::Call;
use crate::dialect::native::route::LeaseAction;
use crate::dialect::native::{api, look_up, notices, route_of};
use crate::error::{Error, Result};
use crate::platform::Severity;
use crate::types::lease::Lease;
use crate::wit::{LeaseRequest, Purpose, Tenure};
use crate::{leases, orders, sleeping};

const DAY_MS: u64 = 24 * 3_600_000;

/// Whether the bridge keeps the work of this lease's agent.
pub fn is_guarded(lease: &Lease) -> bool {
    lease.agent.is_some() && lease.is_native()
}

pub async fn mark_fetched(call: &Call<'_>, lease: &Lease, holder: u64) -> Result<Record> {
    api::send(call, &route_of(lease, LeaseAction::FETCHED)?.with("holder", holder)).await
}

/// Fails unless the workspace may be emptied.
pub async fn before_run(call: &Call<'_>, lease: &Lease) -> Result<()> {
    if !is_guarded(lease) {
        return Ok(());
    }
    set_aside(call, lease, &look_up(call, &lease.id).await?).await
}

/// For a lease that a release or a destroy has left standing. Its work is safe whatever fails here.
pub async fn after_run(call: &Call<'_>, lease: &Lease) {
    if !is_guarded(lease) {
        return;
    }
    let Ok(record) = look_up(call, &lease.id).await else { return };
    notices::warn_of_history(call, lease, &record);
    let Some(holder) = record.unfetched_by else { return };
    if record.holders.iter().any(|at_work| at_work.id == holder) {
        return;
    }
    if !lease.reusable {
        return announce(call, lease, &record, &lease.id);
    }
    if let Err(error) = set_aside(call, lease, &record).await {
        call.log(Severity::Warning, &error.to_string());
    }
}

/// Moves any unfetched work of a reusable lease to a lease of its own.
pub async fn set_aside(call: &Call<'_>, lease: &Lease, record: &Record) -> Result<()> {
    let Some(holder) = record.unfetched_by else { return Ok(()) };
    let copy = copy_of(call, record).await.map_err(|error| {
        let message = format!(
            "lease {} has an agent's work that the host never fetched, and no copy of it could be made: {}",
            lease.id, error.message
        );
        let hint = format!("{}, and then destroy that lease", how_to_fetch(call, &lease.id));
        Error::new(error.kind, "unfetched_work", message).with_hint(hint)
    })?;
    announce(call, lease, record, &copy.id);
    mark_fetched(call, lease, holder).await?;
    // If this fails, it sleeps once it is idle.
    _ = sleeping::sleep(call, &copy, true).await;
    Ok(())
}

async fn copy_of(call: &Call<'_>, source: &Record) -> Result<Lease> {
    let request = LeaseRequest {
        purpose: Purpose::Fetch,
        run_id: "unfetched".into(),
        agent_id: source.owner.agent_id.clone(),
        cwd: Some(source.remote_cwd.clone()),
        tenure: Tenure::UntilIdle,
        ..LeaseRequest::default()
    };
    let mut order = orders::draft(call, &request)?;
    order.spec =
        Spec::fork_of(LeaseRef { id: source.id.clone(), generation: source.generation.clone() });
    order.keeping.sleeps = true;
    order.keeping.budget_nano_usd = None;
    Ok(leases::place(call, &order).await?.lease)
}

fn announce(call: &Call, lease: &Lease, record: &Record, kept_in: &LeaseId) {
    let longest = record.bridge.limits.max_sleep_ms;
    let message = format!(
        "the host did not fetch all the work of {}. It is kept{}: {}",
        lease.run_in_words(call.issue_id.as_deref()),
        longest.map(|ms| format!(" for {} days", ms / DAY_MS)).unwrap_or_default(),
        how_to_fetch(call, kept_in)
    );
    call.log(Severity::Warning, &message);
}

fn how_to_fetch(call: &Call, id: &LeaseId) -> String {
    notices::in_the_project(call, &format!("host-harness recover {id}"))
}
