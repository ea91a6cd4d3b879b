//! Every tier of tests. One that can't run here is reported, and in CI is a failure.

use std::env;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};

use crate::workspace::{build_harness, cargo, command, run, target_dir};
use crate::{node, package};

/// Something that tests need: its name, whether it is here, and how to get it.
type Need = (&'static str, bool, &'static str);

pub fn run_all() -> Result<()> {
    let works = |program: &str, arguments: &[&str]| {
        command(program).args(arguments).output().is_ok_and(|output| output.status.success())
    };
    let node: Need = ("Node 24", node::is_recent(), node::HOW_TO_GET);
    let bubblewrap: Need = (
        "bubblewrap",
        works("bwrap", &["--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true"]),
        "run `apt install bubblewrap`",
    );
    let chromium: Need = (
        "Chromium",
        works(&env::var("CHROMIUM").unwrap_or("chromium".into()), &["--version"]),
        "run `apt install chromium`, or name one in CHROMIUM",
    );
    let tmux: Need = ("tmux", works("tmux", &["-V"]), "run `apt install tmux`");

    let harness = build_harness()?;
    let mut summary = Summary::default();
    summary.tier("Rust: units, simulation and end to end", &[], || {
        if node.1 {
            node::install(".")?;
        }
        run(testing(cargo(), &harness).args(["test", "--release", "--locked", "--no-fail-fast"]))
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
