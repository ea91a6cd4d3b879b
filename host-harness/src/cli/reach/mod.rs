//! Reaching what runs in a sandbox: forwards, preview URLs and ssh.

mod expose;
mod forward;
mod ssh;

use clap::Subcommand;

pub use self::forward::{Publish, Published};
use super::global::{Global, Outcome};

#[derive(Subcommand)]
pub enum Command {
    /// Listen on ports of this machine, and carry each connection to a port in a sandbox
    ///
    /// It listens on loopback only, and runs until it is interrupted or the lease ends. A
    /// connection outlasts a cut link and a restart of the bridge.
    Forward(forward::Options),
    /// Print a URL at which a browser can visit a port of a sandbox
    ///
    /// Whoever has the URL may visit, until it expires or is revoked.
    Expose(expose::Options),
    /// Print a block for ~/.ssh/config, after which `ssh LEASE.sandbox` works
    SshConfig,
    /// Serve ssh for LEASE.sandbox on stdin and stdout
    #[command(hide = true)]
    SshProxy { host: String },
}

pub async fn run(command: Command, global: &Global) -> Outcome {
    match command {
        Command::Forward(forward) => forward.run(global).await,
        Command::Expose(expose) => expose.run(global).await,
        Command::SshConfig => ssh::print_config(global),
        Command::SshProxy { host } => ssh::proxy(global, &host).await,
    }
}
