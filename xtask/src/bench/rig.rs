//! A bridge to measure, and the processes around it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::programs::{Running, in_memory};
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
    _bridge: Running,
    /// Has the sandboxes' files. It comes last, so that the bridge ends before it is removed.
    pub scratch: TempDir,
}

impl Rig {
    /// With its state and its sandboxes in memory.
    pub fn start(kind: Kind, harness: &Path) -> Result<Self> {
        let mut command = match kind {
            Kind::Local => local(Command::new(harness)),
            Kind::Workerd => bridge_dev::server(harness)?,
        };
        Self::serve(kind, harness, &mut command, in_memory()?)
    }

    /// The local bridge, for work that waits for the disk.
    pub fn on_disk(harness: &Path) -> Result<Self> {
        Self::serve(Kind::Local, harness, &mut local(Command::new(harness)), tempfile::tempdir()?)
    }

    /// The local bridge, with every sandbox in `image`.
    pub fn on_docker(harness: &Path, engine: &Engine, image: &str) -> Result<Self> {
        let mut bridge = local(engine.command(harness));
        bridge.args(["--default-image", image]);
        Self::serve(Kind::Local, harness, &mut bridge, tempfile::tempdir()?)
    }

    /// The local bridge, on a machine that trusts only this authority.
    pub fn trusting(harness: &Path, authority: &Path) -> Result<Self> {
        let mut bridge = local(Command::new(harness));
        bridge.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        Self::serve(Kind::Local, harness, bridge.env("SSL_CERT_FILE", authority), in_memory()?)
    }

    fn serve(kind: Kind, harness: &Path, command: &mut Command, scratch: TempDir) -> Result<Self> {
        match kind {
            Kind::Local => command.arg("--state-dir").arg(scratch.path().join("state")),
            Kind::Workerd => command.arg("--until-stdin-ends").env("TMPDIR", scratch.path()),
        };
        command.env("MAX_LEASES", "100000");
        let log = scratch.path().join("log");
        command.env("BRIDGE_AUTH_TOKEN", TOKEN).stderr(File::create(&log)?);
        let (bridge, first) = Running::start(command)
            .with_context(|| fs::read_to_string(&log).unwrap_or_default())?;
        let url = first.replace("listening on ", "");
        Ok(Self { kind, harness: harness.into(), url, _bridge: bridge, scratch })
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

fn local(mut harness: Command) -> Command {
    harness.arg("bridge");
    harness
}

pub fn config(url: &str) -> Value {
    json!({ "bridgeBaseUrl": url, "bridgeAuthToken": TOKEN, "timeoutMs": 3_600_000 })
}
