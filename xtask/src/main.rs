//! Generates, packages, tests and benchmarks the project.

mod package;
mod workspace;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about)]
enum Task {
    /// Build the npm package into target/package-npm/, and its tarball beside that
    Package(package::Options),
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Package(options) => {
            package::build(&options).map(|tarball| println!("{}", tarball.display()))
        }
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
