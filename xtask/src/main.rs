//! Generates, packages, tests and benchmarks the project.

mod bench;
mod bridge_dev;
mod docker;
mod lint;
mod node;
mod package;
mod test;
mod workspace;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about)]
enum Task {
    /// Build the npm package into target/package-npm/, and its tarball beside that
    Package(package::Options),
    /// Run every test that this machine can, and say which it can't
    Test(test::Options),
    /// Test the template under `wrangler dev`, on the Docker engine in EVERMORE_TEST_DOCKER
    TestWranglerDev,
    /// Check formatting, lints and types, in Rust and in TypeScript
    Lint,
    /// Measure against ssh, rsync and other peers, and against the same work done directly
    Bench(bench::Options),
    /// Write manifest.json from the component, and the Worker's message types from the lease core
    Generate,
    /// Serve the Cloudflare template on workerd, with the token in BRIDGE_AUTH_TOKEN
    BridgeDev(bridge_dev::Options),
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Package(options) => {
            package::build(&options).map(|tarball| println!("{}", tarball.display()))
        }
        Task::Test(options) => test::run_all(&options),
        Task::TestWranglerDev => test::run_wrangler_dev(),
        Task::Lint => lint::run_all(),
        Task::Bench(options) => bench::run(&options),
        Task::Generate => generate(),
        Task::BridgeDev(options) => bridge_dev::serve(&options),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn generate() -> anyhow::Result<()> {
    // This comes first, since the harness holds the Worker's source.
    let test = ["test", "--release", "--locked", "--test", "typescript"];
    workspace::run(workspace::cargo().args(test).env("EVERMORE_GENERATE", "1"))?;
    let harness = workspace::build_harness()?;
    for (subcommand, file) in [("manifest", "manifest.json"), ("schema", "sandbox.schema.json")] {
        let text = workspace::output(workspace::command(&harness).arg(subcommand))?;
        std::fs::write(workspace::root().join(file), text)?;
    }
    Ok(())
}
