//! Many commands at once through one worker: their time, and the memory that it takes and returns.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::programs::{located, memory_mib};
use super::report::{figure, own_memory, ratio, sample, timed};
use super::rig::{Rig, config};
use super::worker::Worker;

/// Just under the worker's limit on calls.
const OVERLAPPING: usize = 950;
const PEAK_MIB: f64 = 150.0;
const IDLE_MIB: f64 = 40.0;
const LONGEST_WAIT: Duration = Duration::from_secs(15);

pub fn time(rig: &Rig, scale: usize) -> Result<()> {
    let mut worker = Worker::start(&rig.harness, config(&rig.url))?;
    let count = 200 * scale;
    let lease = worker.acquire()?;
    let lines = worker.execute_line(&lease, &["true"]).repeat(count);
    let mut spawn = located("true")?;
    let ours = || {
        timed(|| {
            worker.send(&lines)?;
            (0..count).try_for_each(|_| worker.result().map(drop))
        })
    };
    let spawned = || {
        timed(|| {
            let children = (0..count).map(|_| spawn.spawn()).collect::<Result<Vec<_>, _>>()?;
            Ok(children.into_iter().try_for_each(|mut child| child.wait().map(drop))?)
        })
    };
    let work = rig.name(&format!("{count} commands at once"));
    ratio(&work, &sample(10, ours, spawned)?, rig.local_target(5.0));
    Ok(())
}

/// Each command says that it runs, and then waits at a gate, which opens once all have said so.
pub fn memory(rig: &Rig) -> Result<()> {
    let mut worker = Worker::start(&rig.harness, config(&rig.url))?;
    let lease = &worker.acquire()?;
    worker.execute(lease, &["mkfifo", "gate"])?;
    let waits = worker.execute_line(lease, &["sh", "-c", "exec <> gate; echo; read line"]);
    worker.send(&waits.repeat(OVERLAPPING))?;
    for _ in 0..OVERLAPPING {
        let message = worker.message()?;
        ensure!(message["params"]["chunk"] == "\n", "a command did not wait: {message}");
    }
    let work = rig.name(&format!("a worker's memory with {OVERLAPPING} commands running"));
    own_memory(&work, &worker.process, PEAK_MIB)?;
    let opens = format!("yes '' | head -n {OVERLAPPING} > gate");
    worker.send(&worker.execute_line(lease, &["sh", "-c", &opens]))?;
    (0..=OVERLAPPING).try_for_each(|_| worker.result().map(drop))?;

    let mib = |field| memory_mib(&worker.process, field).context("the worker has gone");
    figure(&rig.name("its peak RSS"), mib("VmHWM")?, " MiB", Some(PEAK_MIB));
    let start = Instant::now();
    while mib("VmRSS")? > IDLE_MIB && start.elapsed() < LONGEST_WAIT {
        thread::sleep(Duration::from_millis(100));
    }
    let work = format!("its memory when idle, {} s later", start.elapsed().as_secs());
    figure(&rig.name(&work), mib("VmRSS")?, " MiB", Some(IDLE_MIB));
    Ok(())
}
