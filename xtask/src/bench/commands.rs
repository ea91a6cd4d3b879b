//! Small commands, near and far.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::programs::{direct, located};
use super::relay::{self, Relay};
use super::report::{Samples, figure, ratio, row, sample, timed};
use super::rig::{Kind, Rig, config};
use super::worker::Worker;

const SAMPLES: usize = 1000;

pub fn small(rig: &Rig, scale: usize) -> Result<()> {
    let worker = &mut Worker::start(&rig.harness, config(&rig.url))?;
    let lease = &worker.acquire()?;
    let target = Some(if rig.kind == Kind::Local { 1.6 } else { 15.0 });
    let last = (3000 * scale).to_string();
    ratio(
        &rig.name("`true` through the worker"),
        &against_spawn(worker, lease, &["true"])?,
        target,
    );
    ratio(
        &rig.name(&format!("`seq 1 {last}`")),
        &against_spawn(worker, lease, &["seq", "1", &last])?,
        rig.local_target(4.0),
    );
    first_output(rig, worker, lease)?;
    worker.execute(lease, &["sh", "-c", "echo 'sleep 0.2' >> ~/.profile"])?;
    ratio(
        &rig.name("`true` with a 200 ms `~/.profile`"),
        &against_spawn(worker, lease, &["true"])?,
        target,
    );
    Ok(())
}

fn against_spawn(worker: &mut Worker, lease: &Value, argv: &[&str]) -> Result<(Samples, Samples)> {
    let line = worker.execute_line(lease, argv);
    let mut spawn = located(argv[0])?;
    spawn.args(&argv[1..]);
    (0..50).try_for_each(|_| worker.ask(&line).map(drop))?;
    sample(SAMPLES, || timed(|| worker.ask(&line).map(drop)), || timed(|| direct(&mut spawn)))
}

/// The command prints the time, and goes on running so that its exit can't be what flushes that.
fn first_output(rig: &Rig, worker: &mut Worker, lease: &Value) -> Result<()> {
    const SCRIPT: &str = "sleep 0.005; date +%s%N; sleep 0.005";
    let age = |printed: &str| {
        Ok(SystemTime::now()
            .duration_since(UNIX_EPOCH + Duration::from_nanos(printed.trim().parse()?))?)
    };
    let line = worker.execute_line(lease, &["sh", "-c", SCRIPT]);
    let ours = || {
        worker.send(&line)?;
        let late = age(worker.message()?["params"]["chunk"].as_str().context("no output came")?);
        worker.result().and(late)
    };
    let piped = || {
        let mut child = located("sh")?.args(["-c", SCRIPT]).stdout(Stdio::piped()).spawn()?;
        let late = age(&BufReader::new(child.stdout.take().context("no stdout")?)
            .lines()
            .next()
            .context("no output came")??);
        child.wait().map_err(Into::into).and(late)
    };
    let (ours, piped) = sample(200, ours, piped)?;
    row(
        &rig.name("first output, added to a pipe's delay"),
        &ours.shown(),
        &piped.shown(),
        ours.median() - piped.median(),
        " ms",
        rig.local_target(2.0),
    );
    Ok(())
}

pub fn far_away(rig: &Rig, round_trip: Duration) -> Result<()> {
    const COUNT: usize = 50;
    let mut echo = relay::echo(round_trip)?;
    let relay = Relay::start(&rig.url, round_trip)?;
    let worker = &mut Worker::start(&rig.harness, config(&relay.url))?;
    let lease = worker.acquire()?;
    let line = worker.execute_line(&lease, &["true"]);
    worker.ask(&line)?;
    let behind = |work: &str| rig.name(&format!("{work} behind {} ms", round_trip.as_millis()));

    relay.take_counts();
    let samples = sample(COUNT, || timed(|| worker.ask(&line).map(drop)), || timed(&mut echo))?;
    let counts = relay.take_counts();
    ratio(&behind("`true`"), &samples, Some(1.2));
    figure(
        &rig.name("its round trips, and any new connections"),
        (counts.exchanges + counts.connections) / COUNT as f64,
        "",
        Some(1.0),
    );

    let first_command = || {
        timed(|| {
            let lease = worker.acquire()?;
            worker.call("environmentRealizeWorkspace", json!({ "lease": lease }))?;
            worker.execute(&lease, &["true"]).map(drop)
        })
    };
    let samples = sample(10, first_command, || timed(&mut echo))?;
    let counts = relay.take_counts();
    ratio(&behind("acquire, workspace and first command"), &samples, rig.local_target(4.0));
    figure(
        &rig.name("their round trips, and any new connections"),
        (counts.exchanges + counts.connections) / 10.0,
        "",
        Some(4.0),
    );
    Ok(())
}
