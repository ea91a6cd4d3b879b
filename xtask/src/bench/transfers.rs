//! The worker's own sync: a large file in and back, its memory, and a tree that has not changed.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::data::make_tree;
use super::programs::{direct, memory_mib};
use super::relay::Relay;
use super::report::{figure, ratio, sample, timed};
use super::rig::{Rig, config};
use super::worker::Worker;

pub fn measure(rig: &Rig, scale: usize) -> Result<()> {
    let here = rig.scratch.path();
    let sh = |script: &str| direct(Command::new("sh").args(["-ec", script]).current_dir(here));
    let count = 20_000 * scale;
    make_tree(&here.join("tree"), count)?;
    let worker = &mut Worker::start(&rig.harness, config(&rig.url))?;
    let lease = &worker.acquire()?;

    sync(worker, lease, true, &here.join("tree"), "tree")?;
    sync(worker, lease, false, &here.join("tree-back"), "tree")?;
    sh("diff -r tree tree-back")?;

    sh(&format!("mkdir large; head -c {scale}G /dev/urandom > large/file"))?;
    let ours = || {
        timed(|| {
            sync(worker, lease, true, &here.join("large"), "large")
                .and_then(|()| sync(worker, lease, false, &here.join("large-back"), "large"))
        })
    };
    let tar = || {
        timed(|| {
            sh(
                "for pass in 1 2; do rm -rf copy; mkdir copy; tar -C large -c . | tar -C copy -x; done",
            )
        })
    };
    ratio(
        &rig.name(&format!("a {scale} GiB file in and back, against tar piped to tar twice")),
        &sample(1, ours, tar)?,
        None,
    );
    sh("cmp large/file large-back/file; rm -r large large-back copy")?;
    figure(
        &rig.name(&format!("the worker's peak memory for that, and for {count} files")),
        memory_mib(&worker.process, "VmHWM").context("no memory figure")?,
        " MiB",
        Some(150.0),
    );

    let relay = Relay::start(&rig.url, Duration::ZERO)?;
    let counted = &mut Worker::start(&rig.harness, config(&relay.url))?;
    let mut bytes = || {
        sync(counted, lease, true, &here.join("tree"), "counted")
            .map(|()| relay.take_counts().bytes)
    };
    let first = bytes()?;
    let unchanged = bytes()?;
    figure(
        &rig.name("bytes to sync those files again, unchanged"),
        100.0 * unchanged / first,
        "%",
        Some(2.0),
    );
    Ok(())
}

/// Between the folder `local` and the folder `name` in the workspace.
fn sync(worker: &mut Worker, lease: &Value, inward: bool, local: &Path, name: &str) -> Result<()> {
    let remote = json!(format!(
        "{}/{name}",
        lease["metadata"]["remoteCwd"].as_str().context("no workspace")?
    ));
    let (method, source, target) = if inward {
        ("environmentSyncIn", json!(local), remote)
    } else {
        ("environmentSyncOut", remote, json!(local))
    };
    let files = json!([{ "sourcePath": source, "targetPath": target, "kind": "directory" }]);
    worker
        .call(
            method,
            json!({ "lease": lease, "operations": [{ "operationId": "sync", "files": files }] }),
        )
        .map(drop)
}
