//! Listing and usage on workerd after 100,000 leases have ended, against a bridge after 1000.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};

use super::report::{row, sample, timed};
use super::rig::{Kind, Rig, config, direct};
use super::worker::Worker;

/// Each day has a thousand leases, and each lease an issue of its own.
const LEASES_A_DAY: usize = 1000;

pub fn measure(harness: &Path, scale: usize) -> Result<()> {
    let count = 100_000 * scale;
    let (old, young) = (with_history(harness, count)?, with_history(harness, LEASES_A_DAY)?);
    let month = SystemTime::now().duration_since(UNIX_EPOCH)? - Duration::from_secs(30 * 86_400);
    for (work, path, most_ms) in [
        ("list the live leases", "leases".into(), 100.0),
        ("list a page with the ended ones", "leases?ended=true".into(), 100.0),
        ("a month's usage by agent", format!("usage?since={}&by=agent", month.as_millis()), 250.0),
        ("all usage by day", "usage?since=0&by=day".into(), 250.0),
        ("all usage by issue", "usage?since=0&by=issue".into(), 1000.0),
    ] {
        let get = |rig| timed(|| request(rig, "GET", &format!("api/evermore-sandbox/v2/{path}")));
        let (ours, baseline) = sample(10, || get(&old), || get(&young))?;
        let work = old.name(&format!("{work} after {count} leases, against {LEASES_A_DAY}"));
        row(&work, &ours.shown(), &baseline.shown(), ours.median(), " ms", Some(most_ms));
    }
    Ok(())
}

/// One lease really runs and ends. The rig tells the register of the others in its likeness.
fn with_history(harness: &Path, count: usize) -> Result<Rig> {
    let rig = Rig::start(Kind::Workerd, harness)?;
    // Dropping the worker ends its lease.
    Worker::start(harness, config(&rig.url))?.acquire()?;
    request(&rig, "POST", &format!("rig/seed?leases={count}&days={}", count / LEASES_A_DAY))?;
    Ok(rig)
}

fn request(rig: &Rig, method: &str, path: &str) -> Result<()> {
    let config = config(&rig.url);
    let token = config["bridgeAuthToken"].as_str().context("no token")?;
    let options = ["--silent", "--show-error", "--fail", "--noproxy", "*", "--request", method];
    let url = format!("{}/{path}", rig.url);
    direct(Command::new("curl").args(options).args(["--oauth2-bearer", token, &url]))
}
