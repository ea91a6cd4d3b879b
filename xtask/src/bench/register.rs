//! The register on workerd: acquire among many live leases, and listing after many have ended.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::programs::printed;
use super::report::{ratio, row, sample, timed};
use super::rig::{Kind, Rig, config};
use super::worker::Worker;

const API: &str = "api/evermore-sandbox/v3";
/// Each day has a thousand leases, and each lease an issue of its own.
const LEASES_A_DAY: usize = 1000;

pub fn live(harness: &Path, scale: usize) -> Result<()> {
    const FEW: usize = 20;
    let count = 2000 * scale;
    let full = with_leases(harness, count, 0)?;
    let empty = with_leases(harness, FEW, 0)?;
    let acquire = |rig: &Rig| {
        let mut worker = Worker::start(harness, config(&rig.url))?;
        anyhow::Ok(move || {
            let time = timed(|| worker.acquire().map(drop));
            worker.destroy_leases();
            time
        })
    };
    let samples = sample(50, acquire(&full)?, acquire(&empty)?)?;
    for (rig, expected) in [(&full, count), (&empty, FEW)] {
        let health = request(rig, "GET", &format!("{API}/health"))?;
        let health: Value = serde_json::from_str(&health)?;
        ensure!(health["liveLeases"] == expected, "{expected} leases are not live: {health}");
    }
    let work = format!("acquire with {count} live leases in the register, against {FEW}");
    ratio(&full.name(&work), &samples, Some(1.5));
    Ok(())
}

pub fn history(harness: &Path, scale: usize) -> Result<()> {
    let count = 100_000 * scale;
    let old = with_leases(harness, count, count / LEASES_A_DAY)?;
    let young = with_leases(harness, LEASES_A_DAY, 1)?;
    let month = SystemTime::now().duration_since(UNIX_EPOCH)? - Duration::from_secs(30 * 86_400);
    for (work, path, most_ms) in [
        ("list the live leases", "leases".into(), 100.0),
        ("list a page with the ended ones", "leases?ended=true".into(), 100.0),
        ("a month's usage by agent", format!("usage?since={}&by=agent", month.as_millis()), 250.0),
        ("all usage by day", "usage?since=0&by=day".into(), 250.0),
        ("all usage by issue", "usage?since=0&by=issue".into(), 1000.0),
    ] {
        let get = |rig| timed(|| request(rig, "GET", &format!("{API}/{path}")).map(drop));
        let (ours, baseline) = sample(10, || get(&old), || get(&young))?;
        let work = old.name(&format!("{work} after {count} leases, against {LEASES_A_DAY}"));
        row(&work, &ours.shown(), &baseline.shown(), ours.median(), " ms", Some(most_ms));
    }
    Ok(())
}

/// One lease really runs and ends. The rig tells the register of the others in its likeness,
/// which ended over so many `days`, or with none still run.
fn with_leases(harness: &Path, count: usize, days: usize) -> Result<Rig> {
    let rig = Rig::start(Kind::Workerd, harness)?;
    // Dropping the worker ends its lease.
    Worker::start(harness, config(&rig.url))?.acquire()?;
    request(&rig, "POST", &format!("rig/seed?leases={count}&days={days}"))?;
    Ok(rig)
}

fn request(rig: &Rig, method: &str, path: &str) -> Result<String> {
    let config = config(&rig.url);
    let token = config["bridgeAuthToken"].as_str().context("no token")?;
    let options = ["--silent", "--show-error", "--fail", "--noproxy", "*", "--request", method];
    let url = format!("{}/{path}", rig.url);
    printed(Command::new("curl").args(options).args(["--oauth2-bearer", token, &url]))
}
