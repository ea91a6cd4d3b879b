//! `mcp --lease`: the bounds of a server that works in a lease which the user has already.

use std::path::PathBuf;

use anyhow::Result;
use host_harness::Workspace;
use host_harness::forward::refuse_ended;
use host_harness::words::shown;
use host_mcp::{Bounds, Lent};

use crate::cli::global::Global;
use crate::cli::lookup;
use crate::cli::print::refusal;

/// It wakes nothing, since a client is waiting for the server to start.
pub async fn lend(
    bounds: &mut Bounds,
    global: &Global,
    typed: &str,
    variables: Vec<(String, String)>,
) -> Result<()> {
    let (lease, view) = lookup::lease_and_view(&bounds.environment, typed).await?;
    view.iter().try_for_each(refuse_ended)?;
    bounds.environment.check(&lease, &bounds.request).await?;
    if let Some(view) = &view {
        lookup::refuse_other_isolation(view, global.isolation.for_lease())?;
        // The agent is told how the lease is confined, whatever a new one would be.
        bounds.isolation = Some(view.isolation);
        bounds.request.spec.network = view.spec.network;
    }
    let synced = Workspace::of(&bounds.environment, &lease)?.folder().await?;
    bounds.folder = one_folder(typed, synced, bounds.folder.take())?;
    if bounds.sends_history && bounds.folder.is_none() {
        let problem = format!("no folder was synced to lease {typed}, so --git has none to send");
        return Err(refusal(problem, "name one with --sync DIR"));
    }
    let budget_nano_usd = view.and_then(|view| view.budget).map(|budget| budget.nano_usd);
    bounds.lent = Some(Lent { lease, variables, budget_nano_usd });
    Ok(())
}

fn one_folder(
    lease: &str,
    synced: Option<PathBuf>,
    given: Option<PathBuf>,
) -> Result<Option<PathBuf>> {
    match (synced, given) {
        (Some(synced), Some(given)) if synced != given => Err(refusal(
            format!("lease {lease} has a copy of {}, and not of {}", shown(&synced), shown(&given)),
            "leave --sync out to work on that folder, or acquire another lease for this one",
        )),
        (synced, given) => Ok(synced.or(given)),
    }
}
