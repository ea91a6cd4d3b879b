//! Builds the workspace's test binaries, and makes a job of each, since cargo would run them in turn.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::jobs::Job;
use crate::workspace::{cargo, command, output, root};

/// The programs are built too, and in the same run, so that no core waits for the last of them.
pub fn build() -> Result<Vec<Job>> {
    let build = "build --release --locked --bins --tests --message-format json-render-diagnostics";
    let mut jobs = Vec::new();
    for line in String::from_utf8(output(cargo().args(build.split(' ')))?)?.lines() {
        let built: Value = serde_json::from_str(line)?;
        let (Some(program), Some(true)) =
            (built["executable"].as_str(), built["profile"]["test"].as_bool())
        else {
            continue;
        };
        let path = |value: &Value| value.as_str().map(|it| Path::new(it).to_owned());
        let (manifest, source) = path(&built["manifest_path"])
            .zip(path(&built["target"]["src_path"]))
            .context("cargo named no source for a test")?;
        let mut command = command(program);
        command.current_dir(manifest.with_file_name(""));
        let name = source.strip_prefix(root()).unwrap_or(&source).display().to_string();
        jobs.push(Job { name, command });
    }
    ensure!(!jobs.is_empty(), "cargo built no test");
    jobs.sort_by(|one, other| one.name.cmp(&other.name));
    Ok(jobs)
}
