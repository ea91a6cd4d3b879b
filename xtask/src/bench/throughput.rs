//! A flood of output through `run`, against ssh and a pipe.

use std::io::Read;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::client::Client;
use super::programs::{located, memory_mib};
use super::relay::Relay;
use super::report::{Samples, figure, ratio};
use super::rig::Rig;
use super::ssh::Ssh;

pub fn measure(rig: &Rig, scale: usize) -> Result<()> {
    let bytes = scale << 30;
    let source = |bytes: usize| format!("head -c {bytes} /dev/zero");
    let client = Client::of(&rig.harness, &rig.url)?;
    let lease = client.acquire()?;
    let ssh = Ssh::is_installed().then(Ssh::near).transpose()?;
    let [mut ours, mut over_ssh, mut piped] = <[Samples; 3]>::default();
    let mut peak = 0.0_f64;
    for _ in 0..3 {
        let (time, memory) = drain(&mut lease.script(&source(bytes))?, bytes)?;
        ours.push(time);
        peak = peak.max(memory);
        if let Some(ssh) = &ssh {
            over_ssh.push(drain(&mut ssh.script(&source(bytes))?, bytes)?.0);
        }
        piped.push(drain(located("sh")?.args(["-c", &source(bytes)]), bytes)?.0);
    }
    let against = |peer| rig.name(&format!("{scale} GiB of output, against {peer}"));
    if ssh.is_some() {
        ratio(&against("ssh"), &(ours.clone(), over_ssh), rig.local_target(0.7));
    }
    ratio(&against("a pipe"), &(ours, piped), rig.local_target(2.5));
    figure(&rig.name("the peak memory of that `run`"), peak, " MiB", None);

    let relay = Relay::start(&rig.url, Duration::ZERO)?;
    let bytes = bytes / 4;
    let counted = Client::of(&rig.harness, &relay.url)?;
    drain(&mut counted.command(&["run", "--", "sh", "-c", &source(bytes)])?, bytes)?;
    let share = relay.take_counts().bytes / bytes as f64;
    figure(&rig.name("bytes on the wire for each byte"), share, "", Some(1.05));
    Ok(())
}

/// Reads a program's output, and gives the time that it took and the program's peak memory.
fn drain(command: &mut Command, expected: usize) -> Result<(Duration, f64)> {
    let start = Instant::now();
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
    let mut stdout = child.stdout.take().context("no stdout")?;
    let mut buffer = vec![0; 1 << 20];
    let mut total = 0;
    let mut peak = 0.0;
    while let length @ 1.. = stdout.read(&mut buffer)? {
        // Every 16 MiB.
        if (total + length) >> 24 != total >> 24 {
            peak = memory_mib(&child, "VmHWM").unwrap_or(peak);
        }
        total += length;
    }
    ensure!(child.wait()?.success() && total == expected, "{total} of {expected} bytes came");
    Ok((start.elapsed(), peak))
}
