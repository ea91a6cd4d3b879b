//! A wake and a fork of a large tree on the local bridge, through the command line.

use std::fs;
use std::process::Command;
use std::time::Instant;

use anyhow::Result;

use super::client::Client;
use super::data::make_tree;
use super::programs::direct;
use super::report::{ratio, sample, timed};
use super::rig::Rig;

/// `prefix` begins the name of each row.
pub fn measure(rig: &Rig, prefix: &str, scale: usize) -> Result<()> {
    let here = rig.scratch.path();
    let count = 20_000 * scale;
    make_tree(&here.join("sleeper"), count)?;
    let client = Client::of(&rig.harness, &rig.url)?;
    let cli = |arguments: &[&str]| direct(client.command(arguments)?.current_dir(here));
    // The time that it takes to make a lease, in which `check` must then succeed.
    let made = |arguments: &[&str], check: &str| {
        let start = Instant::now();
        let lease = client.lease_from(arguments)?;
        let time = start.elapsed();
        direct(&mut lease.script(check)?).map(|()| time)
    };
    let acquire = ["lease", "acquire", "--when-idle", "sleep"];
    let sleeper = client.lease_from(&acquire)?;
    let id = &sleeper.id;
    cli(&["cp", "sleeper", &format!("{id}:tree")])?;

    let wake = || {
        cli(&["lease", "sleep", id])?;
        timed(|| cli(&["lease", "resume", id]))
    };
    let name = format!("{prefix}: a wake with {count} files, against a new sandbox");
    ratio(&name, &sample(20, wake, || made(&acquire, "true"))?, Some(1.0));

    let cp = || {
        let time =
            timed(|| direct(Command::new("cp").args(["-a", "sleeper", "copy"]).current_dir(here)));
        fs::remove_dir_all(here.join("copy"))?;
        time
    };
    let name = format!("{prefix}: a fork of {count} files, against `cp -a`");
    let is_whole = format!("test $(find tree -type f | wc -l) = {count}");
    let fork = || made(&["lease", "fork", id], &is_whole);
    // An engine packs and unpacks the files to make a layer of them.
    ratio(&name, &sample(3, fork, cp)?, (prefix == "local").then_some(1.0));
    Ok(())
}
