//! What passed, what failed and what could not run, for the end of the output.

use std::env;
use std::time::Instant;

use anyhow::{Result, ensure};

use super::jobs::Outcome;

/// Something that tests need: its name, whether it is here, and how to get it.
pub type Need = (&'static str, bool, &'static str);

#[derive(Default)]
pub struct Summary {
    pub lines: Vec<String>,
    failed: bool,
    skipped: bool,
}

impl Summary {
    pub fn add(&mut self, (name, outcome): Outcome) {
        self.failed |= outcome.is_err();
        self.lines.push(match outcome {
            Ok(time) => format!("passed   {name} ({} s)", time.as_secs()),
            Err(error) => format!("FAILED   {name}: {error:#}"),
        });
    }

    pub fn step(&mut self, name: &str, work: impl FnOnce() -> Result<()>) {
        let start = Instant::now();
        self.add((name.into(), work().map(|()| start.elapsed())));
    }

    /// Notes whether tests can run. Those that are part of a larger job skip themselves.
    pub fn can_run(&mut self, name: &str, needs: &[Need]) -> bool {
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

    pub fn finish(self) -> Result<()> {
        println!("\n{}", self.lines.join("\n"));
        ensure!(!self.failed, "some tests failed");
        ensure!(!self.skipped || env::var_os("CI").is_none(), "in CI no test may be skipped");
        Ok(())
    }
}
