//! A step of a history and an undo, against git, restic and zerobox, and what a history costs a command.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;
use tempfile::TempDir;

use super::client::{Client, Lease, Way};
use super::data::{CHECKSUM, check_copies, make_tree};
use super::programs::{direct, has, in_memory, located, printed};
use super::report::{Samples, compare, ratio, row, sample, timed};
use super::rig::Rig;
use crate::workspace::target_dir;

const ZEROBOX_VERSION: &str = "0.3.3";
const EDITED: &str = "folder-0/file-0";
/// The runner is the largest process of an idle sandbox.
const PEAK_KIB: &str = "grep -h VmHWM /proc/[0-9]*/status | tr -dc '0-9\\n' | sort -n | tail -1";

/// A tree, and a lease that has it.
struct Project<'a> {
    client: &'a Client,
    folder: TempDir,
    lease: Lease<'a>,
    /// From the end of the sync until its step was stored.
    first_step: Duration,
}

impl<'a> Project<'a> {
    fn new(client: &'a Client, count: usize) -> Result<Self> {
        let folder = in_memory()?;
        make_tree(folder.path(), count)?;
        let lease = client.acquire()?;
        direct(&mut client.command(&["sync", &lease.id, &folder.path().to_string_lossy()])?)?;
        let mut project = Self { client, folder, lease, first_step: Duration::ZERO };
        project.first_step = timed(|| project.last_step().map(drop))?;
        Ok(project)
    }

    /// This waits until the workspace as it is now has been stored.
    fn last_step(&self) -> Result<Value> {
        let listed = printed(&mut self.client.command(&["--json", "history", &self.lease.id])?)?;
        let listed: Value = serde_json::from_str(&listed)?;
        listed["steps"].as_array().and_then(|steps| steps.last()).cloned().context("no step")
    }

    /// It counts the command that makes the edit, and the one that waits for the step.
    fn step(&self) -> Result<Duration> {
        timed(|| {
            direct(&mut self.lease.script(&format!("echo edit >> {EDITED}"))?)?;
            self.last_step().map(drop)
        })
    }

    fn undo(&self) -> Result<Duration> {
        self.step()?;
        timed(|| direct(&mut self.client.command(&["undo", &self.lease.id])?))
    }

    fn peak_mib(&self) -> Result<f64> {
        Ok(printed(&mut self.lease.script(PEAK_KIB)?)?.parse::<f64>()? / 1024.0)
    }
}

/// Times `peer` after one edit in `folder`.
fn after_edit(folder: &Path, peer: &mut Command) -> Result<Duration> {
    fs::OpenOptions::new().append(true).open(folder.join(EDITED))?.write_all(b"edit\n")?;
    timed(|| direct(peer.current_dir(folder)))
}

fn shell(script: &str, home: &Path) -> Result<Command> {
    let mut shell = located("sh")?;
    shell.args(["-ec", script]).env("HOME", home).env("RESTIC_PASSWORD", "benchmark");
    Ok(shell)
}

/// Makes one edit in `folder`, with a snapshot before and after it.
fn zerobox(folder: &Path, home: &Path) -> Result<Command> {
    let prefix = target_dir().join(format!("zerobox-{ZEROBOX_VERSION}"));
    let program = prefix.join("bin/zerobox");
    if !program.exists() {
        let package = format!("zerobox=={ZEROBOX_VERSION}");
        direct(located("pip")?.args(["install", &package, "--target"]).arg(&prefix))?;
    }
    let mut zerobox = located(program)?;
    zerobox.args(["--snapshot", "--allow-write=.", "--", "sh", "-c"]);
    zerobox.arg(format!("echo edit >> {EDITED}")).current_dir(folder).env("HOME", home);
    Ok(zerobox)
}

pub fn measure(rig: &Rig, scale: usize) -> Result<()> {
    let count = 20_000 * scale;
    let client = &Client::of(&rig.harness, &rig.url)?;
    let project = &Project::new(client, count)?;
    let folder = project.folder.path();
    let name = |work: &str| rig.name(&format!("history of {count} files, {work}"));

    let mut undos = Samples::default();
    (0..9).try_for_each(|_| project.undo().map(|time| undos.push(time)))?;
    check_copies(folder, [project.lease.script(CHECKSUM)?])?;

    let without = &Client::without_history(&rig.harness, &rig.url)?;
    let plain = without.acquire()?;
    direct(&mut plain.send(&project.folder, Way::Sync)?)?;
    let [ours, theirs] = [&project.lease, &plain].map(|lease| lease.run(&["--", "true"]));
    compare(&name("`true`, against none"), 200, &mut ours?, &mut theirs?, rig.local_target(1.1))?;

    let home = &in_memory()?;
    let commit =
        "git add -A && git -c user.name=a -c user.email=a@b.invalid -c gc.auto=0 commit -qm Step";
    direct(shell(&format!("git init -q; {commit}"), home.path())?.current_dir(folder))?;
    let git = &mut shell(commit, home.path())?;
    let steps = sample(19, || project.step(), || after_edit(folder, git))?;
    ratio(&name("a step with one edit, against git"), &steps, rig.local_target(0.7));
    ratio(&name("an undo, against git's step"), &(undos.clone(), steps.1), rig.local_target(1.0));
    let stored = project.last_step()?["bytes"].as_f64().context("no size")?;
    let edited = fs::metadata(folder.join(EDITED))?.len() as f64;
    let sizes = [stored, edited].map(|bytes| format!("{bytes} B"));
    row(
        &name("what it stores, against the edited file"),
        &sizes[0],
        &sizes[1],
        stored / edited,
        "×",
        None,
    );
    if has("restic", "restic") {
        let backup = "restic -q -r ~/backups backup --exclude .git .";
        direct(
            shell(&format!("restic -q -r ~/backups init; {backup}"), home.path())?
                .current_dir(folder),
        )?;
        let restic = &mut shell(backup, home.path())?;
        ratio(
            &name("a step, against restic"),
            &sample(3, || project.step(), || after_edit(folder, restic))?,
            None,
        );
    }
    if has("pip", "python3-pip") {
        let zerobox = &mut zerobox(folder, home.path())?;
        let steps = sample(3, || project.step(), || timed(|| direct(zerobox)))?;
        ratio(&name("a step, against zerobox"), &steps, None);
    }
    growth(rig, project, count, &undos)
}

fn growth(rig: &Rig, small: &Project, count: usize, small_undos: &Samples) -> Result<()> {
    let Some(target) = rig.local_target(10.0) else { return Ok(()) };
    let name = |work: &str| rig.name(&format!("history of ten times the files, {work}"));
    let large = &Project::new(small.client, 10 * count)?;
    let [ours, baseline] = [large, small].map(|it| it.first_step.as_secs_f64() * 1000.0);
    let times = [ours, baseline].map(|ms| format!("{ms:.0} ms"));
    row(&name("the first step"), &times[0], &times[1], ours / baseline, "×", Some(target));
    ratio(&name("a step"), &sample(9, || large.step(), || small.step())?, Some(target));
    let mut undos = Samples::default();
    (0..5).try_for_each(|_| large.undo().map(|time| undos.push(time)))?;
    ratio(&name("an undo"), &(undos, small_undos.clone()), Some(target));
    let [ours, baseline] = [large.peak_mib()?, small.peak_mib()?];
    let sizes = [ours, baseline].map(|mib| format!("{mib:.0} MiB"));
    row(
        &name("the runner's peak memory"),
        &sizes[0],
        &sizes[1],
        ours / baseline,
        "×",
        Some(target),
    );
    Ok(())
}
