//! A bridge to measure, and the processes around it.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::bridge_dev;
use crate::docker::Engine;

const TOKEN: &str = "benchmark-token";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Kind {
    Local,
    Workerd,
}

pub struct Rig {
    pub kind: Kind,
    pub harness: PathBuf,
    pub url: String,
    /// On the same disk as the sandboxes' files.
    pub scratch: TempDir,
    pub bridge: Child,
}

impl Rig {
    pub fn start(kind: Kind, harness: &Path) -> Result<Self> {
        match kind {
            Kind::Local => Self::serve(kind, harness, Command::new(harness).arg("bridge")),
            Kind::Workerd => Self::serve(kind, harness, &mut bridge_dev::server(harness)?),
        }
    }

    /// The local bridge, with every sandbox in `image`.
    pub fn on_docker(harness: &Path, engine: &Engine, image: &str) -> Result<Self> {
        Self::serve(
            Kind::Local,
            harness,
            engine.command(harness).args(["bridge", "--default-image", image]),
        )
    }

    /// The local bridge, on a machine that trusts only this authority.
    pub fn trusting(harness: &Path, authority: &Path) -> Result<Self> {
        let mut bridge = Command::new(harness);
        Self::serve(Kind::Local, harness, bridge.arg("bridge").env("SSL_CERT_FILE", authority))
    }

    fn serve(kind: Kind, harness: &Path, command: &mut Command) -> Result<Self> {
        let scratch = tempfile::tempdir()?;
        match kind {
            Kind::Local => command.arg("--state-dir").arg(scratch.path().join("state")),
            Kind::Workerd => command.arg("--until-stdin-ends").env("TMPDIR", scratch.path()),
        };
        let mut bridge = command
            .env("BRIDGE_AUTH_TOKEN", TOKEN)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let first = BufReader::new(bridge.stdout.as_mut().context("no stdout")?)
            .lines()
            .next()
            .context("the bridge did not start")??;
        Ok(Self {
            kind,
            harness: harness.into(),
            url: first.replace("listening on ", ""),
            scratch,
            bridge,
        })
    }

    /// A row's name on this bridge.
    pub fn name(&self, work: &str) -> String {
        format!("{}: {work}", if self.kind == Kind::Local { "local" } else { "workerd" })
    }

    /// A target that holds only for the local bridge.
    pub fn local_target(&self, most: f64) -> Option<f64> {
        (self.kind == Kind::Local).then_some(most)
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        // It has not been waited for, so the id is still its own.
        _ = kill_process(Pid::from_child(&self.bridge), Signal::TERM);
        _ = self.bridge.wait();
    }
}

pub fn config(url: &str) -> Value {
    json!({ "bridgeBaseUrl": url, "bridgeAuthToken": TOKEN, "timeoutMs": 3_600_000 })
}

/// Runs a program directly, with its output piped, and demands success.
pub fn direct(command: &mut Command) -> Result<()> {
    let output = command.stdin(Stdio::null()).output()?;
    ensure!(
        output.status.success(),
        "{command:?} failed: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(())
}

/// A line of `/proc/ID/status`, such as `VmRSS`, in MiB; none once the process has exited.
pub fn memory_mib(process: &Child, field: &str) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.id())).ok()?;
    let kib = status
        .lines()
        .find_map(|line| line.strip_prefix(field)?.split_whitespace().nth(1)?.parse::<f64>().ok());
    Some(kib? / 1024.0)
}
