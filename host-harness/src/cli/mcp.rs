//! `mcp`: the options that bound an agent's sandboxes.

use std::path::PathBuf;

use clap::Args;
use host_harness::LeaseRequest;
use host_mcp::Bounds;

use super::global::{Global, Outcome};
use super::interrupts::Interrupts;
use super::mcp_clients;
use super::print::refusal;
use super::shape::options::Shape;
use super::target::Target;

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
            return mcp_clients::print().map(|()| 0);
        }
        let request = LeaseRequest { run_id: "mcp".into(), ..self.shape.for_new_lease(global)? };
        let state = global.state_folder()?;
        let target = Target::open(global).await?;
        let bounds = Bounds {
            environment: target.environment.clone().with_state_folder(state),
            isolation: target.config.isolation(),
            request,
            folder,
            sends_history: self.git,
            longest_command_ms: target.longest_command_ms(),
        };
        let interrupts = &mut Interrupts::catch()?;
        host_mcp::serve(bounds, interrupts.next()).await?;
        Ok(interrupts.status().unwrap_or(0))
    }
}
