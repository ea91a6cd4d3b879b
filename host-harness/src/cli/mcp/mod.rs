//! `mcp`: sandboxes as tools for a coding agent, over the Model Context Protocol on stdio.

mod bounds;
mod charges;
mod client_config;
mod commands;
mod files;
mod jobs;
mod leaving;
mod named;
mod output;
mod sandboxes;
mod server;
mod sharing;
mod tool;
mod tree;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use clap::Args;
use rmcp::ServiceExt;
use tokio_util::io::InspectReader;
use tokio_util::sync::CancellationToken;

use self::bounds::Bounds;
use self::sandboxes::Sandboxes;
use self::server::Server;
use super::global::{Global, Outcome};
use super::interrupts::Interrupts;
use super::print::refusal;
use super::shape::options::Shape;
use super::target::{Leases, Target};

#[derive(Args)]
pub struct Mcp {
    /// The one folder of this machine that the agent may send, compare and pull into. A new sandbox
    /// starts with a copy of it
    #[arg(long, value_name = "DIR")]
    sync: Option<PathBuf>,
    /// Also send the folder's branch, history and index, so that git works in the sandbox
    #[arg(long, requires = "sync")]
    git: bool,
    /// Print how to add a server with these options to the common clients, and serve nothing
    #[arg(long)]
    print_config: bool,
    #[command(flatten)]
    shape: Shape,
}

impl Mcp {
    pub async fn run(self, global: &Global) -> Outcome {
        let folder = self.sync.map(|folder| {
            let problem = format!("{} is not a folder", folder.display());
            let real = folder.canonicalize().ok().filter(|real| real.is_dir());
            real.ok_or_else(|| refusal(problem, "--sync takes the folder of the agent's project"))
        });
        let folder = folder.transpose()?;
        if self.print_config {
            return client_config::print().map(|()| 0);
        }
        let (wanted, state) = (self.shape.for_new_lease()?, global.state_folder()?);
        Target::with(global, Leases::Lasting, async |target| {
            let target = target.for_command(Leases::Lasting).under(&wanted.overlay).await?;
            let bounds = Bounds { target, wanted, folder, sends_history: self.git, state };
            let (sandboxes, interrupts) =
                (Arc::new(Sandboxes::new(bounds)), &mut Interrupts::catch()?);
            let served = interrupts.unless(serve(sandboxes.clone())).await;
            // A client sends TERM soon after it has closed stdin, and that must not cut this short.
            sandboxes.close().await;
            served.transpose().map(|_| interrupts.status().unwrap_or(0))
        })
        .await
    }
}

/// Returns as soon as the client has gone, without waiting for the calls that it left running.
async fn serve(sandboxes: Arc<Sandboxes>) -> anyhow::Result<()> {
    let gone = CancellationToken::new();
    let tell = gone.clone();
    let stdin = InspectReader::new(tokio::io::stdin(), move |bytes: &[u8]| {
        if bytes.is_empty() {
            tell.cancel();
        }
    });
    let serving = async {
        let server = Server::new(sandboxes.clone()).serve((stdin, tokio::io::stdout())).await;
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
