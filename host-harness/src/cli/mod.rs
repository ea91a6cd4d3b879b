//! The command line: its grammar, and which module does each subcommand.

mod acquiring;
mod agent;
mod attach;
mod bridge;
mod budget;
mod checks;
mod command_ids;
mod completions;
mod config_file;
mod copy;
mod digest;
mod errand;
mod escape;
mod exec;
mod git;
mod global;
mod help;
mod history;
mod init;
mod inspect;
mod interrupts;
mod lease;
mod local;
mod logs;
mod lookup;
mod mcp;
mod mcp_clients;
mod parting;
mod print;
pub mod process;
mod progress;
mod project;
mod reach;
mod redraw;
mod relay;
mod run;
mod session;
mod shape;
mod shell;
mod snapshot;
mod steps;
mod sync;
mod target;
mod terminal;
mod text_file;
mod transfers;
mod usage;
mod values;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use host_harness::Provider;

use self::global::{Global, Outcome};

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

#[derive(Subcommand)]
enum Command {
    /// Run a coding agent in this project's sandbox, with its permission prompts off
    ///
    /// Its network is closed to all but its model and the package registries, and your API key stays
    /// outside. Closing the terminal leaves it running, and the same command joins it again.
    Agent(agent::Agent),
    /// Run a command, or a shell, in this project's sandbox
    ///
    /// Your edits and commits are merged in first. It exits as `run` does.
    Exec(exec::Exec),
    /// Show what this project's sandbox.toml asks for outside the sandbox, and allow it
    Trust(project::trust::Trust),
    /// Run one command, in a new sandbox or a leased one
    ///
    /// Exits with the command's status, 128+N after signal N, 124 after a timeout, and 125 if the
    /// command could not be run or its result could not be learned.
    Run(run::Run),
    /// Open a shell, or a full-screen program, on a terminal in a sandbox
    ///
    /// If it stops answering, type Enter, `~` and `.` to end it. With --lease, closing the terminal
    /// or typing Enter, `~` and `d` leaves it running, and the same command joins it again.
    Shell(run::Shell),
    /// Follow the output of a detached command, and exit with its status
    Attach(attach::Attach),
    /// Print what a detached command has written so far
    Logs(logs::Logs),
    /// End a running command, or send it a signal
    Kill(attach::Kill),
    /// Copy files into, out of or between leased sandboxes
    Cp(copy::Copy),
    /// Make a sandbox's workspace a copy of a folder. What git ignores is neither sent nor deleted
    Sync(sync::Sync),
    /// Print what a pull would change, or how two sandboxes differ, as a patch for `git apply`
    Diff(sync::Diff),
    /// Merge a sandbox's changes into the folder that was synced to it
    ///
    /// Exits with 1 if both sides changed the same lines of a file. Yours then stays.
    Pull(sync::Pull),
    /// Bring the commits made in a sandbox to refs/sandbox/LEASE/, and change nothing else
    Fetch(git::Fetch),
    /// Bring back the work of an agent that the host did not fetch, committed or not
    ///
    /// In a git repository it arrives under refs/sandbox/LEASE/, and anywhere else in a new folder.
    Recover(git::Recover),
    /// List the steps of a lease's workspace: what ran, what it changed, and the hosts that it reached
    History(history::List),
    /// Put a lease's workspace back to before its last step, or to any step. That can be undone too
    Undo(history::Undo),
    #[command(flatten)]
    Reach(reach::Command),
    /// Acquire, inspect, put to sleep, fork and end leases
    #[command(subcommand)]
    Lease(lease::Action),
    /// Save a sandbox's files under a name, and list and delete such snapshots
    #[command(subcommand)]
    Snapshot(snapshot::Action),
    /// Show how long sandboxes have run, and estimate their cost on Cloudflare
    Usage(usage::Usage),
    /// Serve sandboxes as tools to a coding agent, over the Model Context Protocol on stdio
    ///
    /// The options are the agent's bounds. When the client goes, work that was never pulled is saved.
    Mcp(mcp::Mcp),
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
    /// Print the JSON Schema of sandbox.toml, for an editor
    Schema,
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Write the built-in component to stdout
    #[command(hide = true)]
    Component,
    /// Write the lease core, as a wasm module, to stdout
    #[command(hide = true)]
    LeaseCore,
}

/// The part of the grammar that scripts run most, which is much quicker to build.
#[derive(Parser)]
struct RunOnly {
    #[command(subcommand)]
    command: RunCommand,
    #[command(flatten)]
    global: Global,
}

#[derive(Subcommand)]
enum RunCommand {
    Run(Box<run::Run>),
    Exec(Box<exec::Exec>),
}

fn parse() -> Result<Cli, clap::Error> {
    match RunOnly::try_parse() {
        Ok(RunOnly { command: RunCommand::Run(run), global }) => {
            Ok(Cli { command: Command::Run(*run), global })
        }
        Ok(RunOnly { command: RunCommand::Exec(exec), global }) => {
            Ok(Cli { command: Command::Exec(*exec), global })
        }
        Err(_) => Cli::try_parse(),
    }
}

pub fn main() -> ExitCode {
    process::keep_descriptors_from_children();
    completions::answer_the_shell(Cli::command);
    let Cli { command, global } = match parse() {
        Ok(cli) => cli,
        Err(error) => return help::report(Cli::command(), error).into(),
    };
    let failure = if matches!(
        command,
        Command::Agent(_)
            | Command::Exec(_)
            | Command::Run(_)
            | Command::Shell(_)
            | Command::Attach(_)
    ) {
        help::OWN_FAILURE
    } else {
        1
    };
    bridge_runner::allow_many_descriptors();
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
            let described = print::error(&error);
            if global.json {
                _ = print::json(&serde_json::json!({ "error": described }));
            }
            failure
        })
        .into()
}

async fn dispatch(command: Command, global: &Global) -> Outcome {
    match command {
        Command::Agent(agent) => agent.run(global).await,
        Command::Exec(exec) => exec.run(global).await,
        Command::Trust(trust) => trust.run(global),
        Command::Schema => print::json(&project::keys::schema()).map(|()| 0),
        Command::Run(run) => run.run(global).await,
        Command::Shell(shell) => shell.run(global).await,
        Command::Attach(attach) => attach.run(global).await,
        Command::Logs(logs) => logs.run(global).await,
        Command::Kill(kill) => kill.run(global).await,
        Command::Cp(copy) => copy.run(global).await,
        Command::Sync(sync) => sync.run(global).await,
        Command::Diff(diff) => diff.run(global).await,
        Command::Pull(pull) => pull.run(global).await,
        Command::Fetch(fetch) => fetch.run(global).await,
        Command::Recover(recover) => recover.run(global).await,
        Command::History(list) => list.run(global).await,
        Command::Undo(undo) => undo.run(global).await,
        Command::Reach(command) => reach::run(command, global).await,
        Command::Lease(action) => action.run(global).await,
        Command::Snapshot(action) => action.run(global).await,
        Command::Usage(usage) => usage.run(global).await,
        Command::Mcp(mcp) => mcp.run(global).await,
        Command::Init(init) => init.run(global),
        Command::Validate => inspect::validate(global).await,
        Command::Probe => inspect::probe(global).await,
        Command::Doctor => checks::doctor(global).await,
        Command::Conformance(conformance) => conformance.run(global).await,
        Command::Manifest => print::json(&global.provider()?.manifest().await?).map(|()| 0),
        Command::Bridge(serve) => serve.run(global).await,
        Command::Worker { exit_with_parent } => {
            let bridges = Box::new(local::companies::Companies::new(global));
            Ok(host_worker::serve(global.provider()?, bridges, exit_with_parent)
                .await
                .map(|()| 0)?)
        }
        Command::Completions { shell } => completions::print_script(shell),
        Command::Component => print::bytes(Provider::WASM).map(|()| 0),
        Command::LeaseCore => print::bytes(init::LEASE_CORE).map(|()| 0),
    }
}
