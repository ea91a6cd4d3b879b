//! A whole `run -- true` without a config, against what people would otherwise type.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use serde_json::json;

use super::client::Client;
use super::programs::{direct, has, in_memory, located};
use super::report::compare;
use super::ssh::Ssh;
use crate::node;
use crate::workspace::{command, target_dir};

const BWRAP: &str = "--unshare-all --die-with-parent --ro-bind / / --dev /dev --proc /proc true";
const SRT_VERSION: &str = "0.0.84";

pub fn measure(harness: &Path, against: Option<&Path>) -> Result<()> {
    let client = Client::without_config(harness)?;
    let from_nothing = &mut client.command(&["run", "--", "true"])?;
    if let Some(other) = against {
        let other = Client::without_config(&other.canonicalize()?)?;
        let work = "`run -- true` from nothing, against the other host-harness";
        compare(work, 300, from_nothing, &mut other.command(&["run", "--", "true"])?, Some(1.0))?;
    }
    if has("bwrap", "bubblewrap") {
        let work = "`run -- true` from nothing, against bare `bwrap … true`";
        compare(work, 100, from_nothing, located("bwrap")?.args(BWRAP.split(' ')), Some(3.0))?;
    }
    let folder = in_memory()?;
    if let Some(mut srt) = srt(folder.path())? {
        let work = "`run -- true` from nothing, against `srt true`";
        compare(work, 10, from_nothing, srt.arg("true"), Some(0.05))?;
    }
    if Ssh::is_installed() {
        let lease = client.acquire()?;
        let ssh = Ssh::near()?;
        let work = "`run --lease L -- true`, against `ssh box true`";
        compare(
            work,
            100,
            &mut lease.run(&["--", "true"])?,
            ssh.command(&[])?.arg("true"),
            Some(0.7),
        )?;
    }
    Ok(())
}

/// Anthropic's sandbox-runtime, which may write only in `folder` and may reach no host.
fn srt(folder: &Path) -> Result<Option<Command>> {
    if !(has("bwrap", "bubblewrap") && has("socat", "socat") && has("rg", "ripgrep")) {
        return Ok(None);
    }
    let prefix = target_dir().join(format!("srt-{SRT_VERSION}"));
    let program = prefix.join("node_modules/.bin/srt");
    if !program.exists() {
        let mut npm = command("npm");
        npm.args(["install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix"]);
        npm.arg(&prefix).arg(format!("@anthropic-ai/sandbox-runtime@{SRT_VERSION}"));
        if let Err(error) = direct(&mut npm) {
            eprintln!("SKIPPED  the row against `srt`: {}; {error:#}", node::HOW_TO_GET);
            return Ok(None);
        }
    }
    let settings = json!({
        "network": { "allowedDomains": [], "deniedDomains": [] },
        "filesystem": { "denyRead": [], "allowWrite": ["."], "denyWrite": [] },
    });
    fs::write(folder.join("settings.json"), settings.to_string())?;
    let mut srt = located(program)?;
    srt.args(["--settings", "settings.json"]).current_dir(folder).env("TMPDIR", folder);
    // With this set, Node reads a bundle of certificates at every start.
    srt.env_remove("NODE_EXTRA_CA_CERTS");
    Ok(Some(srt))
}
