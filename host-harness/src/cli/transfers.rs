//! What every subcommand that moves files needs: a spinner, and a clean stop.

use std::pin::pin;

use anyhow::Result;
use host_harness::{Progress, Workspace};
use indicatif::HumanBytes;

use crate::cli::interrupts::Interrupts;
use crate::cli::progress::{self, Spinner};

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
