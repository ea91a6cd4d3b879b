//! The local bridge's Docker back end: against `docker run` and `docker exec`, a wake and a fork.

use std::path::Path;

use anyhow::Result;

use super::client::Client;
use super::programs::direct;
use super::report::{compare, ratio, sample, timed};
use super::rig::{Rig, config};
use super::saving;
use super::worker::Worker;
use crate::docker::Engine;
use crate::workspace::output;

const IMAGE: &str = "evermore-test/debian";
const SAMPLES: usize = 100;

pub fn measure(harness: &Path, scale: usize) -> Result<()> {
    let engine = Engine::open()?;
    let client = Client::without_config(harness)?;
    // Without this, a bridge that ignored the image would look fast.
    let check = ["test", "-e", "/.dockerenv"];
    let mut ours = client.command(&["run", "--image", IMAGE, "--"])?;
    compare(
        "Docker: `run --image` from nothing, against `docker run --rm`",
        10,
        ours.args(check).env("DOCKER_HOST", &engine.host),
        engine.command("docker").args(["run", "--rm", IMAGE]).args(check),
        None,
    )?;

    let rig = Rig::on_docker(harness, &engine, IMAGE)?;
    let worker = &mut Worker::start(harness, config(&rig.url))?;
    let lease = worker.acquire()?;
    let line = worker.execute_line(&lease, &["true"]);
    worker.execute(&lease, &check)?;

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
