//! What becomes of a sandbox when its server is done with it.

use std::time::Duration;

use anyhow::Result;
use host_harness::git::Patch;
use host_harness::{Ending, Environment, ErrorKind, Lease, Workspace};
use tokio::time::timeout;

use super::bounds::Bounds;
use crate::cli::print;
use crate::cli::shape::overlay::WHEN_IDLE;

/// How long the end waits to save work that was never pulled. A client kills us a few seconds after it leaves.
const LAST_DIFF: Duration = Duration::from_millis(1500);

/// Work that was never pulled is kept: as a patch, or else by leaving its sandbox asleep.
pub async fn leave(
    bounds: &Bounds,
    environment: &Environment,
    lease: &Lease,
    workspace: &Workspace,
) -> Result<()> {
    let is_saved = async || {
        matches!(timeout(LAST_DIFF, save_patch(bounds, lease, workspace)).await, Ok(Ok(())))
    };
    if bounds.target.config[WHEN_IDLE] == "sleep" || !is_saved().await {
        match environment.retain(lease).await {
            Ok(Ending::Destroyed) => {}
            Ok(_) => {
                print::remark("note", format!("lease {} sleeps, with the agent's files", lease.id));
                return Ok(());
            }
            Err(error) if error.kind == ErrorKind::Unsupported => {
                print::remark("warning", "changes that were never pulled end with the sandbox");
            }
            Err(error) => return Err(error.into()),
        }
    }
    environment.destroy(lease).await?;
    Ok(workspace.forget()?)
}

async fn save_patch(bounds: &Bounds, lease: &Lease, workspace: &Workspace) -> Result<()> {
    let Some(folder) = &bounds.folder else { return Ok(()) };
    if workspace.plan(folder).await?.unpulled.is_empty() {
        return Ok(());
    }
    let path = bounds.state.join(format!("{}.patch", lease.id));
    tokio::fs::write(&path, Patch::of(workspace).await?.text().await?).await?;
    print::remark("note", format!("the agent's changes are saved in {}", path.display()));
    Ok(())
}
