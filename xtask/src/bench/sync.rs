//! `run --lease L --sync DIR -- true` and `cp`, against rsync over an open ssh connection.

use std::fs;
use std::io::Write;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use tempfile::TempDir;

use super::client::{Client, Lease, Way};
use super::data::{CHECKSUM, check_copies, make_tree, random};
use super::programs::{direct, has, in_memory};
use super::relay::Relay;
use super::report::{compare, ratio, row, sample, timed};
use super::rig::Rig;
use super::ssh::Ssh;

/// A file's times prove nothing while it is so new that another write could leave them as they are.
pub const AGE: Duration = Duration::from_secs(3);

pub fn tree(rig: &Rig, way: Way, scale: usize) -> Result<()> {
    if !(Ssh::is_installed() && has("rsync", "rsync")) {
        return Ok(());
    }
    let folder = &in_memory()?;
    let count = 20_000 * scale;
    make_tree(folder.path(), count)?;
    thread::sleep(AGE);
    let client = Client::of(&rig.harness, &rig.url)?;
    let ssh = &Ssh::near()?;

    let mut lease = client.acquire()?;
    let ours = || {
        lease = client.acquire()?;
        timed(|| direct(&mut lease.send(folder, way)?))
    };
    let rsync = || timed(|| direct(&mut ssh.rsync(folder, "copy")?));
    let afresh = || direct(&mut ssh.script("rm -rf copy")?).and_then(|()| rsync());
    let samples = sample(3, ours, afresh)?;
    check(folder, &lease, ssh)?;
    let work = format!("{count} files of 4 KiB, the first time, against rsync");
    ratio(&name(rig, way, &work), &samples, rig.local_target(0.47));

    // Each side has one edit to find, since they take turns and every turn of ours begins with one.
    let ours = || {
        let edited = folder.path().join("folder-0/file-0");
        fs::OpenOptions::new().append(true).open(edited)?.write_all(b"edit\n")?;
        timed(|| direct(&mut lease.send(folder, way)?))
    };
    let samples = sample(9, ours, rsync)?;
    check(folder, &lease, ssh)?;
    ratio(&name(rig, way, "one edit among them, against rsync"), &samples, rig.local_target(0.7));
    Ok(())
}

pub fn large_file(rig: &Rig, way: Way, scale: usize) -> Result<()> {
    if !(Ssh::is_installed() && has("rsync", "rsync")) {
        return Ok(());
    }
    let folder = &in_memory()?;
    let mib = 200 * scale;
    let file = folder.path().join("file");
    let mut bytes = random(mib << 20)?;
    fs::write(&file, &bytes)?;
    thread::sleep(AGE);
    {
        let client = Client::of(&rig.harness, &rig.url)?;
        let ssh = Ssh::near()?;
        let lease = client.acquire()?;
        let ours = &mut lease.send(folder, way)?;
        let rsync = &mut ssh.rsync(folder, "copy")?;
        let work = name(rig, way, &format!("a {mib} MiB file, unchanged, against rsync"));
        compare(&work, 9, ours, rsync, rig.local_target(0.7))?;
        check(folder, &lease, &ssh)?;
    }

    let link = Relay::start(&rig.url, Duration::ZERO)?;
    let client = Client::of(&rig.harness, &link.url)?;
    let lease = client.acquire()?;
    let (ssh, ssh_link) = Ssh::behind(Duration::ZERO)?;
    let send = || {
        let times = sample(
            1,
            || timed(|| direct(&mut lease.send(folder, way)?)),
            || timed(|| direct(&mut ssh.rsync(folder, "copy")?)),
        )?;
        anyhow::Ok((times, link.take_counts().bytes, ssh_link.take_counts().bytes))
    };
    send()?;
    bytes.insert(bytes.len() / 2, b'!');
    fs::write(&file, &bytes)?;
    let (times, ours, theirs) = send()?;
    check(folder, &lease, &ssh)?;
    let work =
        name(rig, way, "a byte put into the middle of it, in bytes on the wire, against rsync");
    row(&work, &format!("{ours} B"), &format!("{theirs} B"), ours / theirs, "×", Some(2.0));
    ratio(&name(rig, way, "the time of that, against rsync"), &times, None);
    Ok(())
}

fn check(folder: &TempDir, lease: &Lease, ssh: &Ssh) -> Result<()> {
    let copies = [lease.script(CHECKSUM)?, ssh.script(&format!("cd copy && {CHECKSUM}"))?];
    check_copies(folder.path(), copies)
}

fn name(rig: &Rig, way: Way, work: &str) -> String {
    rig.name(&format!("{}, {work}", way.command()))
}
