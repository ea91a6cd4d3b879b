//! Ending git at both ends when a signal comes.

use std::pin::pin;
use std::time::Duration;

use anyhow::Result;
use host_harness::git::Channel;

use crate::cli::interrupts::Interrupts;
use crate::cli::progress;

/// The runner's grace before KILL, and time for the exit record to come.
const CLEAN_UP: Duration = Duration::from_secs(5);

/// Awaits `work` on `channel`, with a spinner. None if a signal stopped it.
pub async fn finish<T>(
    what: &str,
    channel: &Channel<'_>,
    interrupts: &mut Interrupts,
    work: impl Future<Output = host_harness::Result<T>>,
) -> Result<Option<T>> {
    let mut work = pin!(progress::during(what, work));
    if let Some(result) = interrupts.unless(&mut work).await {
        return Ok(Some(result?));
    }
    channel.stop();
    interrupts.unless(tokio::time::timeout(CLEAN_UP, work)).await;
    Ok(None)
}
