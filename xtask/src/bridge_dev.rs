//! Serves the Cloudflare template on workerd, with real runners under bubblewrap for containers.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use crate::node;
use crate::workspace::{build_harness, command};

#[derive(clap::Args)]
pub struct Options {
    /// A loopback address; port 0 picks a free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:0")]
    listen: String,
}

/// Becomes the server, so that a signal for this task reaches it.
pub fn serve(options: &Options) -> Result<()> {
    Err(server(&build_harness()?)?.args(["--listen", &options.listen]).exec())
        .context("can't start node")
}

/// The server, whose containers run the runner that is built into `harness`.
pub fn server(harness: &Path) -> Result<Command> {
    node::install(".")?;
    let mut server = command("node");
    server.args(["tests/workerd/serve.ts", "--runner-arg", "runner", "--runner"]).arg(harness);
    // The lease core comes from there too.
    server.env("EVERMORE_TEST_HARNESS", harness);
    Ok(server)
}
