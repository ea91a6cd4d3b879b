//! Native sync: many small files, and one large one.

use std::cell::Cell;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::relay::Relay;
use super::report::{figure, ratio, sample, timed};
use super::rig::{Rig, config, direct, memory_mib};
use super::worker::Worker;

pub fn measure(rig: &Rig, scale: usize) -> Result<()> {
    let here = rig.scratch.path();
    let sh = |script: &str| direct(Command::new("sh").args(["-ec", script]).current_dir(here));
    let count = 20_000 * scale;
    make_tree(&here.join("tree"), count)?;
    let worker = &mut Worker::start(&rig.harness, config(&rig.url))?;
    let lease = &worker.acquire()?;

    let copies = Cell::new(0);
    let fresh = || format!("copy-{}", copies.replace(copies.get() + 1));
    let ours = || timed(|| sync(worker, lease, true, &here.join("tree"), &fresh()));
    let tar = || timed(|| sh(&format!("mkdir {0}; tar -C tree -c . | tar -C {0} -x", fresh())));
    ratio(
        &rig.name(&format!("{count} files in, against tar piped to tar")),
        &sample(3, ours, tar)?,
        rig.local_target(3.0),
    );
    sync(worker, lease, false, &here.join("tree-back"), "copy-0")?;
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
        &rig.name("the worker's peak memory for all of those"),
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
    let (first, unchanged) = (bytes()?, bytes()?);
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

/// Files of text, about 2 KiB on average, a hundred to a folder.
pub fn make_tree(root: &Path, count: usize) -> Result<()> {
    for index in 0..count {
        let folder = root.join(format!("folder-{}", index / 100));
        fs::create_dir_all(&folder)?;
        let lines = (0..=index % 120).map(|line| {
            format!(
                "let value_{line} = {:#x};\n",
                (index * 131 + line).wrapping_mul(0x9e37_79b9_7f4a_7c15)
            )
        });
        fs::write(folder.join(format!("file-{index}.rs")), lines.collect::<String>())?;
    }
    Ok(())
}
