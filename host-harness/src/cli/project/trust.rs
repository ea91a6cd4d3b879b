//! `trust`: what `sandbox.toml` asks for outside the sandbox counts only once a person has been shown it.

use std::path::{Path, PathBuf};

use anyhow::Result;
use bridge_wire::egress::{first_beyond, parse_hosts};
use clap::Args;
use host_harness::Isolation;
use host_harness::words::shown;
use serde_json::json;

use super::file::{NAME, ProjectFile};
use super::folder::{self, Project};
use crate::cli::global::{Global, Outcome};
use crate::cli::print::{self, harmless, refusal};
use crate::cli::shape::mounts;
use crate::cli::{config_file, digest};

/// What an agent and a set-up script reach with nobody's word.
pub const REGISTRIES: &str = "npm pypi crates.io apt proxy.golang.org sum.golang.org \
    repo.maven.apache.org repo1.maven.org rubygems.org index.rubygems.org";

#[derive(Args)]
pub struct Trust {
    /// Only show what it asks for, and trust nothing new
    #[arg(long)]
    dry_run: bool,
    /// Stop trusting it
    #[arg(long, conflicts_with = "dry_run")]
    revoke: bool,
}

impl Trust {
    pub fn run(self, global: &Global) -> Outcome {
        let project = Project::around_here(global)?;
        let asked = if self.revoke { Vec::new() } else { asked(&ProjectFile::of(&project.root)?)? };
        if !self.dry_run {
            folder::save(&place(&project), &asked)?;
        }
        if global.json {
            return print::json(&json!({ "asks": asked })).map(|()| 0);
        }
        print::line(match () {
            () if self.revoke => format!("{NAME} is no longer trusted"),
            () if asked.is_empty() => format!("{NAME} asks for nothing outside the sandbox"),
            () if self.dry_run => format!("{NAME} asks to:"),
            () => format!("{NAME} may now:"),
        })?;
        asked.iter().try_for_each(|it| print::line(format!("  {}", harmless(it))))?;
        Ok(0)
    }
}

/// A key that has gone counts as a change too, since the lack of an allow-list opens the network.
pub fn require(project: &Project, file: &ProjectFile) -> Result<()> {
    let asked = asked(file)?;
    let trusted: Vec<String> = folder::load(&place(project))?;
    let lines = |verb: &str, these: &[String], others: &[String]| {
        let own = these.iter().filter(|it| !others.contains(it));
        String::from_iter(own.map(|it| format!("\n  it {verb} to {}", harmless(it))))
    };
    let changes = lines("asks", &asked, &trusted) + &lines("no longer asks", &trusted, &asked);
    if changes.is_empty() {
        return Ok(());
    }
    Err(refusal(
        format!("{NAME} is not trusted as it is now:{changes}"),
        "if you agree, run `host-harness trust`",
    ))
}

/// With no isolation, the sandbox is this machine. A variable such as `BASH_ENV` runs code too.
pub fn refuse_unconfined(file: &ProjectFile, isolation: Isolation) -> Result<()> {
    let runs_code = file.setup.is_some() || !file.services.is_empty() || !file.variables.is_empty();
    if runs_code && isolation == Isolation::None {
        return Err(refusal(
            format!(
                "with no isolation, the setup, services and env of {NAME} would run on this machine"
            ),
            "use a sandbox that is isolated, or take those keys out",
        ));
    }
    Ok(())
}

fn place(project: &Project) -> PathBuf {
    project.state.join("trusted.v1.json")
}

/// Each thing that reaches outside, as what follows "asks to". Paths are real ones, so that a link
/// which comes to lead elsewhere is a change.
fn asked(file: &ProjectFile) -> Result<Vec<String>> {
    let registries = parse_hosts(REGISTRIES).unwrap_or_default();
    let real = |path: &str| shown(&Path::new(path).canonicalize().unwrap_or(path.into()));
    let mut asked = Vec::new();
    for (key, value) in &file.settings {
        asked.push(match (*key, value.as_str()) {
            // A name that is listed exactly may lead to this machine, which an open network can't.
            ("allow-host", hosts) => {
                let is_usual = |it: Vec<_>| first_beyond(&it, &registries).is_none();
                if parse_hosts(hosts).is_ok_and(is_usual) {
                    continue;
                }
                format!("let commands and agents reach {hosts}")
            }
            ("config", path) => {
                let config = config_file::read(Path::new(path))?;
                let bridge = config.bridge_url().unwrap_or("this machine");
                let digest = digest::of([config.text()]);
                format!("use the bridge at {bridge}, with the config {} ({digest})", real(path))
            }
            ("env-file", path) => format!("give commands the variables in {}", real(path)),
            ("from", name) => format!("start with the files of your snapshot {name}"),
            ("isolation", "landlock") => "confine commands with Landlock alone".into(),
            ("isolation", "none") => {
                "run commands on this machine, as you, with no isolation".into()
            }
            ("mount", text) => {
                let mount = mounts::parse(text).map_err(anyhow::Error::msg)?;
                let verb = if mount.writable { "read and write" } else { "read" };
                format!("{verb} {}, at {}", mount.host, mount.inside)
            }
            ("network", "shared") => "share this machine's network, with its loopback".into(),
            ("publish", ports) => format!("listen on this machine, for the port {ports}"),
            ("reach", port) => format!("reach port {port} of this machine"),
            ("secret", entry) => format!("send a variable of yours to its hosts: {entry}"),
            _ => continue,
        });
    }
    Ok(asked)
}
