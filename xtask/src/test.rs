//! Every tier of tests. One that can't run here is reported, and in CI is a failure, except
//! the one under `wrangler dev`, which needs a registry.

use std::env;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::docker::{self, Engine};
use crate::workspace::{build_harness, cargo, command, run, succeeds, target_dir};
use crate::{node, package};

/// Something that tests need: its name, whether it is here, and how to get it.
type Need = (&'static str, bool, &'static str);

/// Names a sidecar image for `wrangler dev`, in place of the one on Docker Hub.
const SIDECAR: &str = "MINIFLARE_CONTAINER_EGRESS_IMAGE";

pub fn run_all() -> Result<()> {
    let node: Need = ("Node 24", node::is_recent(), node::HOW_TO_GET);
    let bubblewrap: Need = (
        "bubblewrap",
        succeeds("bwrap", &["--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true"]),
        "run `apt install bubblewrap`",
    );
    let chromium: Need = (
        "Chromium",
        succeeds(&env::var("CHROMIUM").unwrap_or("chromium".into()), &["--version"]),
        "run `apt install chromium`, or name one in CHROMIUM",
    );
    let tmux: Need = ("tmux", succeeds("tmux", &["-V"]), "run `apt install tmux`");
    let docker: Need = ("Docker", Engine::is_available(), docker::HOW_TO_GET);
    let root: Need =
        ("the engine's network", rustix::process::geteuid().is_root(), "run this as root");

    let harness = build_harness()?;
    let mut summary = Summary::default();
    let mut engine = None;
    summary.tier("a Docker engine, for the Rust tests on Docker too", &[docker], || {
        engine = Some(Engine::open()?);
        Ok(())
    });
    summary.tier("Rust: units, simulation and end to end", &[], || {
        if node.1 {
            node::install(".")?;
        }
        run(testing(cargo(), &harness)
            .args(["test", "--release", "--locked", "--no-fail-fast"])
            .envs(engine.as_ref().map(|engine| (docker::VARIABLE, &engine.host))))
    });
    summary.part("the Rust tests under bubblewrap", &[bubblewrap]);
    summary.part("the Rust tests on workerd and on the older bridges", &[node, bubblewrap]);
    summary.part("the test of `shell`", &[tmux]);
    summary.tier("the template on workerd, and the 0.1 routes", &[node, bubblewrap], || {
        run(cargo().args(["build", "--release", "--locked", "--bin", "evermore-runner"]))?;
        let runner = target_dir().join("release/evermore-runner");
        run(testing(command("npm"), &harness)
            .args(["run", "test:workerd"])
            .env("EVERMORE_TEST_RUNNER", runner))
    });
    summary.tier("the MCP server, and the guides' commands", &[node, bubblewrap], || {
        run(testing(command("npm"), &harness).args(["run", "test:client"]))
    });
    let on_docker =
        |file| on_docker(engine.as_ref().context("there is no engine")?, &harness, file);
    summary.tier("the template's image", &[node, bubblewrap, docker, root], || on_docker("image"));
    let wrangler_dev = "the template under `wrangler dev`";
    if env::var_os(SIDECAR).is_some() {
        summary.tier(wrangler_dev, &[node, docker, root], || on_docker("wrangler-dev"));
    } else {
        summary.lines.push(format!(
            "SKIPPED  {wrangler_dev}, as it alone may be in CI: wrangler pulls a sidecar image, so run `cargo xtask test-wrangler-dev` on an engine that reaches Docker Hub"
        ));
    }
    drop(engine);
    summary.tier("the npm package in the real host", &[node, bubblewrap], || {
        node::install("tests/host")?;
        let tarball = package::build(&package::Options::default())?;
        run(testing(command("npm"), &harness)
            .args(["test", "--prefix", "tests/host"])
            .env("EVERMORE_TEST_PACKAGE", tarball))
    });
    summary.part("the operator's steps in a browser", &[node, chromium]);
    summary.finish()
}

/// The one tier that the tests' own engine can't run, since it reaches no registry.
pub fn run_wrangler_dev() -> Result<()> {
    ensure!(
        env::var_os(docker::VARIABLE).is_some(),
        "set {} to an engine that can pull images, such as unix:///var/run/docker.sock",
        docker::VARIABLE
    );
    on_docker(&Engine::open()?, &build_harness()?, "wrangler-dev")
}

/// Runs a file of `tests/docker`.
fn on_docker(engine: &Engine, harness: &Path, file: &str) -> Result<()> {
    node::install(".")?;
    run(testing(engine.command_in_network("node"), harness)
        .args(["--test", &format!("tests/docker/{file}.test.ts")])
        .env("EVERMORE_TEST_STATIC_RUNNER", package::build_runner()?))
}

fn testing(mut command: Command, harness: &Path) -> Command {
    command
        .env("EVERMORE_TEST_HARNESS", harness)
        .env("DO_NOT_TRACK", "1")
        .env("WRANGLER_SEND_METRICS", "false");
    command
}

#[derive(Default)]
struct Summary {
    lines: Vec<String>,
    failed: bool,
    skipped: bool,
}

impl Summary {
    fn tier(&mut self, name: &str, needs: &[Need], tests: impl FnOnce() -> Result<()>) {
        if self.part(name, needs) {
            let start = Instant::now();
            let outcome = tests();
            self.failed |= outcome.is_err();
            self.lines.push(match outcome {
                Ok(()) => format!("passed   {name} ({} s)", start.elapsed().as_secs()),
                Err(error) => format!("FAILED   {name}: {error:#}"),
            });
        }
    }

    /// Notes whether tests can run. Those that are part of a tier skip themselves.
    fn part(&mut self, name: &str, needs: &[Need]) -> bool {
        let missing: Vec<_> = needs
            .iter()
            .filter(|need| !need.1)
            .map(|(what, _, how)| format!("for {what}, {how}"))
            .collect();
        if !missing.is_empty() {
            self.skipped = true;
            self.lines.push(format!("SKIPPED  {name}: {}", missing.join("; ")));
        }
        missing.is_empty()
    }

    fn finish(self) -> Result<()> {
        println!("\n{}", self.lines.join("\n"));
        ensure!(!self.failed, "some tests failed");
        ensure!(!self.skipped || env::var_os("CI").is_none(), "in CI no test may be skipped");
        Ok(())
    }
}
