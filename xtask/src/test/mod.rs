//! Every tier of tests. One that can't run here is reported, and in CI is a failure, except
//! the one under `wrangler dev`, which needs a registry.
//!
//! Most tests wait more than they compute. So all building comes first, with the downloads beside
//! it, and then several binaries and tiers run at once.

mod jobs;
mod rust;
mod summary;

use std::cell::OnceCell;
use std::num::NonZeroUsize;
use std::path::Path;
use std::process::Command;
use std::{env, thread};

use anyhow::{Context, Result, anyhow, ensure};

use self::jobs::{Job, joined};
use self::summary::{Need, Summary};
use crate::docker::{self, Engine};
use crate::workspace::{build_harness, cargo, command, run, succeeds, target_dir};
use crate::{node, package};

/// Names a sidecar image for `wrangler dev`, in place of the one on Docker Hub.
const SIDECAR: &str = "MINIFLARE_CONTAINER_EGRESS_IMAGE";

#[derive(clap::Args)]
pub struct Options {
    /// How many test binaries and tiers run at once
    #[arg(long, value_name = "N", default_value = "2")]
    jobs: NonZeroUsize,
    /// Also lint, in the time that the tests leave idle
    #[arg(long)]
    lint: bool,
}

pub fn run_all(options: &Options) -> Result<()> {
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
        ("a network of its own", rustix::process::geteuid().is_root(), "run this as root");

    let mut summary = Summary::default();
    summary.can_run("the Rust tests under bubblewrap", &[bubblewrap]);
    summary.can_run("the Rust tests on workerd and on the older bridges", &[node, bubblewrap]);
    summary.can_run("the Rust tests on Docker", &[docker]);
    summary.can_run("the test of `shell`", &[tmux]);
    summary.can_run("the operator's steps in a browser", &[node, chromium]);

    let (rust, engine, installed) = thread::scope(|scope| {
        let installed = scope.spawn(|| {
            if node.1 && bubblewrap.1 {
                // Its tier tries again, and reports a failure.
                _ = node::install("tests/host");
            }
            node.1.then(|| node::install(".")).transpose()
        });
        let engine = scope.spawn(|| docker.1.then(Engine::open).transpose());
        (rust::build(), joined(engine), joined(installed))
    });
    let mut jobs = installed.and(rust)?;
    let harness = build_harness()?;
    let engine = engine.unwrap_or_else(|error| {
        summary.add(("a Docker engine".into(), Err(error)));
        None
    });
    for Job { command, .. } in &mut jobs {
        command.envs(engine.as_ref().map(|engine| (docker::VARIABLE, &engine.host)));
    }
    summary.step("the examples in Rust's doc comments", || {
        run(cargo().args(["test", "--release", "--locked", "--no-fail-fast", "--doc"]))
    });

    let mut tier = |name: &str, needs: &[Need], prepare: &dyn Fn() -> Result<Command>| {
        let prepared = summary.can_run(name, needs).then(prepare)?;
        let command = prepared.map_err(|error| summary.add((name.into(), Err(error)))).ok()?;
        Some(Job { name: name.into(), command })
    };
    let npm = |arguments: &[&str]| {
        let mut npm = command("npm");
        npm.args(arguments);
        npm
    };
    let package = OnceCell::new();
    let in_host = |script: &str| {
        node::install("tests/host")?;
        let built = package.get_or_init(|| package::build(&package::Options::default()));
        let mut npm = npm(&["run", script, "--prefix", "tests/host"]);
        npm.env("EVERMORE_TEST_PACKAGE", built.as_ref().map_err(|error| anyhow!("{error:#}"))?);
        Ok(npm)
    };
    let longest = [
        tier("real agents in the real host", &[node, bubblewrap, docker, root], &|| {
            let mut npm = in_host("test:agents")?;
            npm.env(docker::VARIABLE, &engine.as_ref().context("there is no engine")?.host);
            Ok(npm)
        }),
        tier("the npm package in the real host", &[node, bubblewrap], &|| in_host("test")),
    ];
    jobs.splice(..0, longest.into_iter().flatten());
    jobs.extend(tier("the template on workerd, and the 0.1 routes", &[node, bubblewrap], &|| {
        let mut npm = npm(&["run", "test:workerd"]);
        npm.env("EVERMORE_TEST_RUNNER", target_dir().join("release/evermore-runner"));
        Ok(npm)
    }));
    jobs.extend(tier("the MCP server, and the guides' commands", &[node, bubblewrap], &|| {
        Ok(npm(&["run", "test:client"]))
    }));
    let on_docker = |file| on_docker(engine.as_ref().context("there is no engine")?, file);
    let needs = [node, bubblewrap, docker, root];
    jobs.extend(tier("the template's image", &needs, &|| on_docker("image")));
    let wrangler_dev = "the template under `wrangler dev`";
    if env::var_os(SIDECAR).is_some() {
        jobs.extend(tier(wrangler_dev, &[node, docker, root], &|| on_docker("wrangler-dev")));
    } else {
        summary.lines.push(format!(
            "SKIPPED  {wrangler_dev}, as it alone may be in CI: wrangler pulls a sidecar image, so run `cargo xtask test-wrangler-dev` on an engine that reaches Docker Hub"
        ));
    }
    jobs.iter_mut().for_each(|job| prepare_to_test(&mut job.command, &harness));

    let mut lint = Job { name: "lint".into(), command: command("nice") };
    lint.command.args(["-n", "19"]).arg(env::current_exe()?).arg("lint");
    thread::scope(|scope| {
        let lint = options.lint.then(|| scope.spawn(|| jobs::run(lint)));
        let tests = jobs::run_all(jobs, options.jobs.get());
        tests.into_iter().chain(lint.map(joined)).for_each(|outcome| summary.add(outcome));
    });
    summary.finish()
}

/// The one tier that the tests' own engine can't run, since it reaches no registry.
pub fn run_wrangler_dev() -> Result<()> {
    ensure!(
        env::var_os(docker::VARIABLE).is_some(),
        "set {} to an engine that can pull images, such as unix:///var/run/docker.sock",
        docker::VARIABLE
    );
    node::install(".")?;
    let mut tests = on_docker(&Engine::open()?, "wrangler-dev")?;
    prepare_to_test(&mut tests, &build_harness()?);
    run(&mut tests)
}

/// The command for a file of `tests/docker`.
fn on_docker(engine: &Engine, file: &str) -> Result<Command> {
    let mut node = engine.command_in_network("node");
    node.args(["--test", &format!("tests/docker/{file}.test.ts")]);
    node.env("EVERMORE_TEST_STATIC_RUNNER", package::build_runner()?);
    Ok(node)
}

fn prepare_to_test(command: &mut Command, harness: &Path) {
    command
        .env("EVERMORE_TEST_HARNESS", harness)
        .env("DO_NOT_TRACK", "1")
        .env("WRANGLER_SEND_METRICS", "false");
}
