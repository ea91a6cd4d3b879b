//! Samples, and the Markdown table that shows them.

use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::programs::{direct, memory_mib};

#[derive(Clone, Default)]
pub struct Samples(Vec<Duration>);

impl Samples {
    pub fn push(&mut self, time: Duration) {
        self.0.push(time);
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    fn quantile(&self, share: f64) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort();
        sorted[((sorted.len() - 1) as f64 * share).round() as usize].as_secs_f64() * 1000.0
    }

    /// In milliseconds.
    pub fn median(&self) -> f64 {
        self.quantile(0.5)
    }

    pub fn shown(&self) -> String {
        let digits = if self.median() < 100.0 { 2 } else { 0 };
        format!("{:.digits$} ms (p99 {:.digits$})", self.median(), self.quantile(0.99))
    }
}

pub fn timed(work: impl FnOnce() -> Result<()>) -> Result<Duration> {
    let start = Instant::now();
    work().map(|()| start.elapsed())
}

/// Takes `count` samples of each, in alternating tenths, so that a change in the machine's mood
/// falls on both.
pub fn sample(
    count: usize,
    mut ours: impl FnMut() -> Result<Duration>,
    mut baseline: impl FnMut() -> Result<Duration>,
) -> Result<(Samples, Samples)> {
    let mut first = Samples::default();
    let mut second = Samples::default();
    while first.0.len() < count {
        let batch = 0..count.div_ceil(10);
        batch.clone().try_for_each(|_| ours().map(|time| first.0.push(time)))?;
        batch.clone().try_for_each(|_| baseline().map(|time| second.0.push(time)))?;
    }
    Ok((first, second))
}

pub fn heading() {
    println!("| work | ours | baseline | result | target |\n|---|---|---|---|---|");
}

/// A row whose result is `value`, in `unit`, and should be at most `target`.
pub fn row(work: &str, ours: &str, baseline: &str, value: f64, unit: &str, target: Option<f64>) {
    let target = target
        .map(|most| format!("{most}{unit}{}", if value <= most { "" } else { " **missed**" }));
    let digits = if value.fract() == 0.0 || value >= 100.0 {
        0
    } else if value < 0.1 {
        3
    } else {
        2
    };
    println!(
        "| {work} | {ours} | {baseline} | {value:.digits$}{unit} | {} |",
        target.unwrap_or_default()
    );
}

/// A row whose result is the ratio of two medians.
pub fn ratio(work: &str, (ours, baseline): &(Samples, Samples), target: Option<f64>) {
    row(work, &ours.shown(), &baseline.shown(), ours.median() / baseline.median(), "×", target);
}

/// A row for two commands, each of which runs once before it is timed.
pub fn compare(
    work: &str,
    count: usize,
    ours: &mut Command,
    theirs: &mut Command,
    target: Option<f64>,
) -> Result<()> {
    direct(ours).and_then(|()| direct(theirs))?;
    let samples = sample(count, || timed(|| direct(ours)), || timed(|| direct(theirs)))?;
    ratio(work, &samples, target);
    Ok(())
}

/// A row with one figure.
pub fn figure(work: &str, value: f64, unit: &str, target: Option<f64>) {
    row(work, "", "", value, unit, target);
}

/// A row with a process's memory. `VmRSS` counts the component's one shared image again for each call.
pub fn own_memory(work: &str, process: &Child, target_mib: f64) -> Result<()> {
    let mib = |field| memory_mib(process, field).context("the measured process has exited");
    let own = mib("RssAnon")? + mib("RssFile")?;
    let shown = format!("RSS {:.0} MiB", mib("VmRSS")?);
    row(&format!("{work}, less repeated pages"), &shown, "", own, " MiB", Some(target_mib));
    Ok(())
}
