//! What every subcommand that moves files needs: a workspace, a spinner, and a clean stop.

use std::path::{Path, PathBuf};
use std::pin::pin;

use anyhow::Result;
use host_harness::{Environment, Lease, Progress, Workspace};
use indicatif::HumanBytes;

use crate::cli::global::Global;
use crate::cli::interrupts::Interrupts;
use crate::cli::progress::{self, Spinner};

fn state(global: &Global) -> Result<PathBuf> {
    Ok(records_in(&global.state_folder()?))
}

/// Where the records of syncs are kept.
pub fn records_in(state_folder: &Path) -> PathBuf {
    state_folder.join("sync")
}

/// The lease's workspace, with its record in the state folder.
pub fn workspace(global: &Global, environment: &Environment, lease: &Lease) -> Result<Workspace> {
    Ok(Workspace::new(environment, lease, &state(global)?))
}

/// The same for work that leaves no record, and so needs no state folder.
pub fn for_copies(global: &Global, environment: &Environment, lease: &Lease) -> Result<Workspace> {
    Ok(Workspace::temporary(environment, lease, state(global).ok().as_deref())?)
}

/// A clone that shows a spinner for as long as it exists.
pub fn watched(workspace: &Workspace, what: &str) -> Workspace {
    let spinner = Spinner::start(what);
    workspace.clone().on_progress(move |Progress { bytes, total_bytes }| {
        spinner.detail(format!("{} of {}", HumanBytes(bytes), HumanBytes(total_bytes)))
    })
}

/// Awaits some `work` of the workspace. After a signal it is stopped, and waited for until it has
/// cleaned up or a second signal comes; it then gives nothing, unless it got done all the same.
pub async fn finish<T>(
    workspace: &Workspace,
    interrupts: &mut Interrupts,
    work: impl Future<Output = host_harness::Result<T>>,
) -> Result<Option<T>> {
    let mut work = pin!(work);
    if let Some(result) = interrupts.unless(&mut work).await {
        return Ok(Some(result?));
    }
    workspace.stop();
    let stopping = progress::during("cleaning up; interrupt again to leave at once", work);
    Ok(interrupts.unless(stopping).await.and_then(Result::ok))
}
