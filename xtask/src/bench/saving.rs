//! A wake and a fork of a large tree on the local bridge, through the command line.

use std::fs;
use std::process::Command;

use anyhow::Result;

use super::files::make_tree;
use super::report::{ratio, sample, timed};
use super::rig::{Rig, config, direct};
use crate::workspace::output;

/// `prefix` begins the name of each row.
pub fn measure(rig: &Rig, prefix: &str, scale: usize) -> Result<()> {
    let (here, count) = (rig.scratch.path(), 20_000 * scale);
    make_tree(&here.join("sleeper"), count)?;
    fs::write(here.join("config.json"), config(&rig.url).to_string())?;
    let cli = |arguments: &[&str]| {
        let mut command = Command::new(&rig.harness);
        command.args(["--config", "config.json", "--state-dir", "client"]).args(arguments);
        anyhow::Ok(String::from_utf8(output(command.current_dir(here))?)?.trim().to_owned())
    };
    let acquire = ["lease", "acquire", "--when-idle", "sleep"];
    // The time that it takes to make a lease, in which `check` must then succeed.
    let made = |arguments: &[&str], check: &str| {
        let mut id = String::new();
        let time = timed(|| cli(arguments).map(|printed| id = printed))?;
        let checked = cli(&["run", "--lease", &id, "--", "sh", "-c", check]);
        cli(&["lease", "destroy", &id]).and(checked).map(|_| time)
    };
    let id = &cli(&acquire)?;
    let rows = || {
        cli(&["cp", "sleeper", &format!("{id}:tree")])?;
        let is_whole = format!("test $(find tree -type f | wc -l) = {count}");

        let wake = || {
            cli(&["lease", "sleep", id])?;
            timed(|| cli(&["lease", "resume", id]).map(drop))
        };
        let name = format!("{prefix}: a wake with {count} files, against a new sandbox");
        ratio(&name, &sample(20, wake, || made(&acquire, "true"))?, Some(1.0));

        let cp = || {
            let time = timed(|| {
                direct(Command::new("cp").args(["-a", "sleeper", "copy"]).current_dir(here))
            });
            fs::remove_dir_all(here.join("copy"))?;
            time
        };
        let name = format!("{prefix}: a fork of {count} files, against `cp -a`");
        let fork = || made(&["lease", "fork", id], &is_whole);
        // An engine packs and unpacks the files to make a layer of them.
        ratio(&name, &sample(5, fork, cp)?, (prefix == "local").then_some(1.0));
        anyhow::Ok(())
    };
    let measured = rows();
    cli(&["lease", "destroy", id]).and(measured)
}
