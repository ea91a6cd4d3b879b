//! Sandboxes as tools for a coding agent, over the Model Context Protocol on stdio.

mod arguments;
mod bounds;
mod charges;
mod colours;
mod commands;
mod confinement;
mod fetch;
mod files;
mod history;
mod jobs;
mod line;
mod local_edits;
mod named;
mod output;
mod sandboxes;
mod script;
mod server;
mod sharing;
mod text;
mod tool;
mod transport;
mod tree;

use std::sync::Arc;

use anyhow::{Context, Result};
use host_sandbox::{SavedWork, Severity};
use rmcp::ServiceExt;
use tokio_util::sync::CancellationToken;

pub use self::bounds::{Bounds, Lent};
use self::jobs::Jobs;
use self::sandboxes::Sandboxes;
use self::server::Server;
use self::transport::Stdio;

/// Serves until the client goes or `stop` completes, and then closes the sandboxes.
pub async fn serve(bounds: Bounds, stop: impl Future) -> Result<()> {
    let earlier = earlier_work(&bounds)?;
    earlier.as_ref().inspect(|note| bounds.environment.log(Severity::Info, note));
    let sandboxes = Arc::new(Sandboxes::new(bounds).await?);
    let jobs = Arc::new(Jobs::default());
    let served = tokio::select! {
        served = serve_client(sandboxes.clone(), jobs.clone(), earlier) => served,
        _ = stop => Ok(()),
    };
    // A client sends TERM soon after it has closed stdin, and that must not cut this short.
    let leave_lent = async {
        if let Some(lent) = &sandboxes.bounds.lent {
            jobs.stop_all_in(&lent.lease.id).await;
        }
    };
    tokio::join!(sandboxes.close(), leave_lent);
    served
}

/// A line about what earlier sessions of the same name never pulled, if they left anything.
fn earlier_work(bounds: &Bounds) -> Result<Option<String>> {
    let place = bounds.environment.state_folder().zip(bounds.request.name.as_deref());
    let Some((state, name)) = place else { return Ok(None) };
    let saved = SavedWork::named(state, name)?;
    Ok(saved.last().map(|latest| {
        let more = if saved.len() > 1 { "; `host-harness lease list` has older work" } else { "" };
        format!("an earlier session left work that it never pulled: {}{more}", latest.how_to_get())
    }))
}

/// Returns as soon as the client has gone, without waiting for the calls that it left running.
async fn serve_client(
    sandboxes: Arc<Sandboxes>,
    jobs: Arc<Jobs>,
    earlier: Option<String>,
) -> Result<()> {
    let gone = CancellationToken::new();
    let serving = async {
        let confinement = confinement::in_words(&sandboxes.bounds).await;
        let server = Server::new(sandboxes.clone(), jobs, &confinement, earlier)
            .serve(Stdio::new(gone.clone()))
            .await;
        server.context("the client did not begin as an MCP client does")?.waiting().await?;
        Ok(())
    };
    tokio::select! {
        biased;
        () = gone.cancelled() => Ok(()),
        served = serving => if gone.is_cancelled() { Ok(()) } else { served },
        never = sandboxes.hold_to_budget() => never,
    }
}
