//! Starting up and sitting idle, against Node.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::json;

use super::programs::{direct, memory_mib};
use super::report::{figure, ratio, row, sample, timed};
use super::worker::Worker;
use crate::workspace::output;

pub fn measure(harness: &Path) -> Result<()> {
    // With this set, Node reads a bundle of certificates at every start.
    let node = || {
        timed(|| direct(Command::new("node").args(["-e", "0"]).env_remove("NODE_EXTRA_CA_CERTS")))
    };
    let initialized = || {
        let start = Instant::now();
        let mut worker = Worker::start(harness, json!({}))?;
        worker.call("initialize", json!({}))?;
        anyhow::Ok((start.elapsed(), worker))
    };
    ratio(
        "worker start to `initialize`, against `node -e 0`",
        &sample(50, || Ok(initialized()?.0), node)?,
        Some(1.0),
    );

    let (_, mut worker) = initialized()?;
    worker.call("environmentValidateConfig", json!({}))?;
    let mut node = Command::new("node")
        .args(["-e", "process.stdin.resume()"])
        .env_remove("NODE_EXTRA_CA_CERTS")
        .stdin(Stdio::piped())
        .spawn()?;
    std::thread::sleep(Duration::from_secs(2));
    let (ours, theirs) = memory_mib(&worker.process, "VmRSS")
        .zip(memory_mib(&node, "VmRSS"))
        .context("no memory figure")?;
    node.wait()?;
    row(
        "an idle worker's memory, against idle Node",
        &format!("{ours:.1} MiB"),
        &format!("{theirs:.1} MiB"),
        ours / theirs,
        "×",
        Some(0.5),
    );
    figure(
        "`plugin.wasm`",
        (output(Command::new(harness).arg("component"))?.len() / 1024) as f64,
        " KiB",
        Some(1024.0),
    );
    Ok(())
}
