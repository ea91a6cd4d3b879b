//! The command line: its grammar, and which module does each subcommand.

mod attach;
mod background;
mod bridge;
mod checks;
mod config_file;
mod copy;
mod init;
mod inspect;
mod interrupts;
mod lease;
mod print;
mod progress;
mod relay;
mod run;
mod sandbox;
mod target;
mod terminal;
mod values;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, CommandFactory, Parser, Subcommand};
use host_harness::Provider;

/// The exit status for our own failure, where any other could be the remote command's.
const OWN_FAILURE: u8 = 125;

/// What a subcommand gives: its exit status, or an error to print.
type Outcome = anyhow::Result<u8>;

/// Runs commands in Linux sandboxes, on Cloudflare or on this machine.
///
/// Without --config, sandboxes are on this machine and need no account.
#[derive(Parser)]
#[command(name = "host-harness", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

#[derive(Args)]
#[command(next_help_heading = "Global options")]
struct Global {
    /// The environment's config, as JSON. The token may come from BRIDGE_AUTH_TOKEN instead
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
    /// Where the local bridge keeps its leases [default: ~/.local/state/host-harness]
    #[arg(long, global = true, value_name = "DIR", env = "HOST_HARNESS_STATE_DIR")]
    state_dir: Option<PathBuf>,
    /// How the local bridge isolates a sandbox
    #[arg(long, global = true, value_enum, default_value_t, env = "HOST_HARNESS_ISOLATION")]
    isolation: bridge::Isolation,
    /// Load this component in place of the built-in one
    #[arg(long, global = true, value_name = "FILE")]
    component: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    /// Run one command, in a new sandbox or a leased one
    ///
    /// Exits with the command's status, 128+N after signal N, 124 after a timeout, and 125 if the
    /// command could not be run or its result could not be learned.
    Run(run::Run),
    /// Open a shell, or a full-screen program, on a terminal in a sandbox
    Shell(run::Shell),
    /// Follow the output of a detached command, and exit with its status
    Attach(attach::Attach),
    /// End a running command, or send it a signal
    Kill(attach::Kill),
    /// Copy files into or out of a leased sandbox
    Cp(copy::Copy),
    /// Acquire, inspect and end leases
    #[command(subcommand)]
    Lease(lease::Action),
    /// Write the Cloudflare bridge into a folder, ready to deploy, and make its token
    Init(init::Init),
    /// Check a config file, as the host does on saving it
    Validate,
    /// Test an environment, as the host's "Test connection" does
    Probe,
    /// Check a deployment step by step, and say how to fix what fails
    Doctor,
    /// Test the component and a bridge against the fake host
    Conformance(checks::Conformance),
    /// Print the plugin's manifest
    Manifest,
    /// Serve the local bridge, with the token in BRIDGE_AUTH_TOKEN
    Bridge(bridge::Serve),
    /// Serve the host's JSON-RPC on stdin and stdout
    Worker {
        /// Exit when the parent process does
        #[arg(long)]
        exit_with_parent: bool,
    },
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Write the built-in component to stdout
    #[command(hide = true)]
    Component,
}

impl Global {
    fn provider(&self) -> host_harness::Result<Provider> {
        self.component.as_deref().map_or_else(Provider::builtin, Provider::from_file)
    }
}

pub fn main() -> ExitCode {
    let Cli { command, global } = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => {
            _ = error.print();
            let lenient = Cli::command().ignore_errors(true).try_get_matches();
            let relays = lenient.is_ok_and(|matches| {
                matches!(matches.subcommand_name(), Some("run" | "shell" | "attach"))
            });
            return if error.use_stderr() && relays {
                OWN_FAILURE
            } else {
                error.exit_code() as u8
            }
            .into();
        }
    };
    let failure = if matches!(command, Command::Run(_) | Command::Shell(_) | Command::Attach(_)) {
        OWN_FAILURE
    } else {
        1
    };
    raise_open_file_limit();
    // One thread: handing a small call from thread to thread costs more than the call.
    let outcome = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(Into::into)
        .and_then(|runtime| {
            let outcome = runtime.block_on(dispatch(command, &global));
            // A thread may be stuck reading stdin.
            runtime.shutdown_background();
            outcome
        });
    outcome
        .unwrap_or_else(|error| {
            print::error(&error, global.json);
            failure
        })
        .into()
}

async fn dispatch(command: Command, global: &Global) -> Outcome {
    match command {
        Command::Run(run) => run.run(global).await,
        Command::Shell(shell) => shell.run(global).await,
        Command::Attach(attach) => attach.run(global).await,
        Command::Kill(kill) => kill.run(global).await,
        Command::Cp(copy) => copy.run(global).await,
        Command::Lease(action) => action.run(global).await,
        Command::Init(init) => init.run(global),
        Command::Validate => inspect::validate(global).await,
        Command::Probe => inspect::probe(global).await,
        Command::Doctor => checks::doctor(global).await,
        Command::Conformance(conformance) => conformance.run(global).await,
        Command::Manifest => print::json(&global.provider()?.manifest().await?).map(|()| 0),
        Command::Bridge(serve) => serve.run(global).await,
        Command::Worker { exit_with_parent } => {
            Ok(crate::worker::serve(global.provider()?, exit_with_parent).await.map(|()| 0)?)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "host-harness", &mut script);
            print::bytes(&script).map(|()| 0)
        }
        Command::Component => print::bytes(Provider::WASM).map(|()| 0),
    }
}

/// Each command under way has a connection, and the usual soft limit is 1024 or, on macOS, 256.
fn raise_open_file_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    const WANTED: u64 = 10_240;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    if current.is_some_and(|current| current < WANTED) {
        _ = setrlimit(
            Resource::Nofile,
            Rlimit { current: Some(maximum.map_or(WANTED, |most| most.min(WANTED))), maximum },
        );
    }
}
