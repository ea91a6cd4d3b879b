//! The local bridge's Docker back end: a command against `docker exec`, a wake and a fork.

use std::path::Path;

use anyhow::Result;

use super::report::{ratio, sample, timed};
use super::rig::{Rig, config, direct};
use super::saving;
use super::worker::Worker;
use crate::docker::Engine;
use crate::workspace::output;

const IMAGE: &str = "evermore-test/debian";
const SAMPLES: usize = 200;

pub fn measure(harness: &Path, scale: usize) -> Result<()> {
    let engine = Engine::open()?;
    let rig = Rig::on_docker(harness, &engine, IMAGE)?;
    let worker = &mut Worker::start(harness, config(&rig.url))?;
    let lease = worker.acquire()?;
    let line = worker.execute_line(&lease, &["true"]);
    // Without this, a bridge that ignored the image would look fast.
    worker.execute(&lease, &["test", "-e", "/.dockerenv"])?;

    let run = ["run", "--detach", "--rm", IMAGE, "sleep", "3600"];
    let container = String::from_utf8(output(engine.command("docker").args(run))?)?;
    let mut exec = engine.command("docker");
    exec.args(["exec", container.trim(), "true"]);
    let mut take = |count| {
        sample(count, || timed(|| worker.ask(&line).map(drop)), || timed(|| direct(&mut exec)))
    };
    let samples = take(10).and_then(|_warm_up| take(SAMPLES));
    output(engine.command("docker").args(["rm", "--force", container.trim()]))?;
    ratio("Docker: `true`, against `docker exec`", &samples?, Some(0.25));
    saving::measure(&rig, "Docker", scale)
}
