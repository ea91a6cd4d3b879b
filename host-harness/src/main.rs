//! `host-harness`: the sandbox provider for a person at a terminal, and as a host's worker.

mod cli;

use std::process::ExitCode;

fn main() -> ExitCode {
    let mut arguments = std::env::args_os().skip(1);
    // The runner must get a process that has started no thread.
    if arguments.next().is_some_and(|first| first == cli::process::RUNNER) {
        return bridge_local::runner_main(arguments);
    }
    cli::main()
}
