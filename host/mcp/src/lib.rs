//! Sandboxes as tools for a coding agent, over the Model Context Protocol on stdio.

mod bounds;
mod charges;
mod commands;
mod confinement;
mod files;
mod jobs;
mod named;
mod output;
mod sandboxes;
mod server;
mod sharing;
mod tool;
mod tree;

use std::sync::Arc;

use anyhow::{Context, Result};
use host_sandbox::{SavedWork, Severity};
use rmcp::ServiceExt;
use tokio_util::io::InspectReader;
use tokio_util::sync::CancellationToken;

pub use self::bounds::Bounds;
use self::sandboxes::Sandboxes;
use self::server::Server;

/// Serves until the client goes or `stop` completes, and then closes the sandboxes.
pub async fn serve(bounds: Bounds, stop: impl Future) -> Result<()> {
    let earlier = earlier_work(&bounds)?;
    earlier.as_ref().inspect(|note| bounds.environment.log(Severity::Info, note));
    let sandboxes = Arc::new(Sandboxes::new(bounds).await?);
    let served = tokio::select! {
        served = serve_client(sandboxes.clone(), earlier) => served,
        _ = stop => Ok(()),
    };
    // A client sends TERM soon after it has closed stdin, and that must not cut this short.
    sandboxes.close().await;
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
async fn serve_client(sandboxes: Arc<Sandboxes>, earlier: Option<String>) -> Result<()> {
    let gone = CancellationToken::new();
    let tell = gone.clone();
    let stdin = InspectReader::new(tokio::io::stdin(), move |bytes: &[u8]| {
        if bytes.is_empty() {
            tell.cancel();
        }
    });
    let serving = async {
        let confinement = confinement::in_words(&sandboxes.bounds).await;
        let server = Server::new(sandboxes.clone(), &confinement, earlier)
            .serve((stdin, tokio::io::stdout()))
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
