//! A flood of output through `run`.

use std::io::Read;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::relay::Relay;
use super::report::{figure, ratio, sample};
use super::rig::{Kind, Rig, config, memory_mib};

pub fn measure(rig: &Rig, scale: usize) -> Result<()> {
    let bytes = scale << 30;
    let source = |bytes: usize| ["head".into(), "-c".into(), bytes.to_string(), "/dev/zero".into()];
    let through = |url: &str, bytes| {
        let path = rig.scratch.path().join("config.json");
        std::fs::write(&path, config(url).to_string())?;
        drain(
            Command::new(&rig.harness)
                .arg("--config")
                .arg(path)
                .args(["run", "--"])
                .args(source(bytes)),
            bytes,
        )
    };
    let mut peak = 0.0_f64;
    let ours = || {
        through(&rig.url, bytes)
            .inspect(|(_, memory)| peak = peak.max(*memory))
            .map(|(time, _)| time)
    };
    let piped = || Ok(drain(Command::new("head").args(&source(bytes)[1..]), bytes)?.0);
    let samples = sample(if rig.kind == Kind::Local { 5 } else { 1 }, ours, piped)?;
    ratio(
        &rig.name(&format!("{scale} GiB of output through `run`")),
        &samples,
        rig.local_target(4.0),
    );
    figure(&rig.name("the peak memory of that `run`"), peak, " MiB", None);

    let relay = Relay::start(&rig.url, Duration::ZERO)?;
    through(&relay.url, bytes / 4)?;
    figure(
        &rig.name("bytes on the wire for each byte"),
        relay.take_counts().bytes / (bytes / 4) as f64,
        "",
        Some(1.05),
    );
    Ok(())
}

/// Reads a program's output, and gives the time that it took and the program's peak memory.
fn drain(command: &mut Command, expected: usize) -> Result<(Duration, f64)> {
    let start = Instant::now();
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
    let mut stdout = child.stdout.take().context("no stdout")?;
    let (mut buffer, mut total, mut peak) = (vec![0; 1 << 20], 0, 0.0);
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
