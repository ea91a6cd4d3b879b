//! `mcp`: the options that bound an agent's sandboxes.

mod lease;

use std::path::PathBuf;

use clap::{ArgGroup, Args};
use host_harness::{Command, LeaseRequest};
use host_mcp::Bounds;

use super::global::{Global, Outcome};
use super::interrupts::Interrupts;
use super::print::refusal;
use super::shape::options::Shape;
use super::target::Target;
use super::{completions, mcp_clients};

#[derive(Args)]
#[command(group = ArgGroup::new("folder").args(["sync", "lease"]).multiple(true))]
pub struct Mcp {
    /// Work in this lease and leave it, in place of a new one that is closed afterwards. The agent's
    /// folder is the one that was synced to it
    #[arg(long, value_name = "ID", conflicts_with = "name", add = completions::leases())]
    lease: Option<String>,
    /// The one folder of this machine that the agent may send, compare and pull into. A new sandbox
    /// starts with a copy of it
    #[arg(long, value_name = "DIR")]
    sync: Option<PathBuf>,
    /// Also send the folder's branch, history and index, so that git works in the sandbox
    #[arg(long, requires = "folder")]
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
        let mut each_command = Command::shell("");
        let request = match self.lease {
            Some(_) => self.shape.for_lease(&mut each_command)?,
            None => self.shape.for_new_lease(global)?,
        };
        let state = global.state_folder()?;
        let target = Target::open(global).await?;
        let mut bounds = Bounds {
            environment: target.environment.clone().with_state_folder(state),
            isolation: target.config.isolation(),
            request: LeaseRequest { run_id: "mcp".into(), ..request },
            lent: None,
            folder,
            sends_history: self.git,
            longest_command_ms: target.longest_command_ms(),
        };
        if let Some(id) = &self.lease {
            lease::lend(&mut bounds, global, id, each_command.env).await?;
        }
        let interrupts = &mut Interrupts::catch()?;
        host_mcp::serve(bounds, interrupts.next()).await?;
        Ok(interrupts.status().unwrap_or(0))
    }
}
