//! The command line, with a config and a state folder of its own, and the leases that it holds.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde_json::Value;
use tempfile::TempDir;

use super::programs::{direct, in_memory, located, printed};
use super::rig::config;

pub struct Client {
    harness: PathBuf,
    folder: TempDir,
    config: Option<PathBuf>,
}

impl Client {
    /// As a user without a config has it, whose sandboxes are in its state folder.
    pub fn without_config(harness: &Path) -> Result<Self> {
        Ok(Self { harness: harness.into(), folder: in_memory()?, config: None })
    }

    /// For the bridge at `url`.
    pub fn of(harness: &Path, url: &str) -> Result<Self> {
        Self::with(harness, &config(url))
    }

    pub fn without_history(harness: &Path, url: &str) -> Result<Self> {
        let mut config = config(url);
        config["history"] = false.into();
        Self::with(harness, &config)
    }

    fn with(harness: &Path, config: &Value) -> Result<Self> {
        let mut client = Self::without_config(harness)?;
        let path = client.config.insert(client.folder.path().join("config.json"));
        std::fs::write(path, config.to_string())?;
        Ok(client)
    }

    /// A transfer keeps its index there.
    pub fn temporary(&self) -> &Path {
        self.folder.path()
    }

    pub fn command(&self, arguments: &[&str]) -> Result<Command> {
        let mut command = located(&self.harness)?;
        command.arg("--state-dir").arg(self.folder.path().join("state"));
        command.env("TMPDIR", self.temporary());
        if let Some(path) = &self.config {
            command.arg("--config").arg(path);
        }
        command.args(arguments);
        Ok(command)
    }

    pub fn acquire(&self) -> Result<Lease<'_>> {
        self.lease_from(&["lease", "acquire"])
    }

    /// Runs a command that makes a lease and prints its id.
    pub fn lease_from(&self, arguments: &[&str]) -> Result<Lease<'_>> {
        Ok(Lease { client: self, id: printed(&mut self.command(arguments)?)? })
    }
}

/// How files get into a sandbox.
#[derive(Clone, Copy)]
pub enum Way {
    Sync,
    Copy,
}

impl Way {
    pub fn command(self) -> &'static str {
        match self {
            Self::Sync => "`run --sync`",
            Self::Copy => "`cp`",
        }
    }
}

/// Dropping it destroys the lease.
pub struct Lease<'a> {
    client: &'a Client,
    pub id: String,
}

impl Lease<'_> {
    /// `run --lease ID ARGUMENTS`
    pub fn run(&self, arguments: &[&str]) -> Result<Command> {
        self.client.command(&[&["run", "--lease", &self.id], arguments].concat())
    }

    pub fn script(&self, script: &str) -> Result<Command> {
        self.run(&["--", "sh", "-c", script])
    }

    /// Sends the files of `folder` to the workspace.
    pub fn send(&self, folder: &TempDir, way: Way) -> Result<Command> {
        let folder = folder.path().to_string_lossy();
        match way {
            Way::Sync => self.run(&["--sync", &folder, "--", "true"]),
            Way::Copy => {
                self.client.command(&["cp", &format!("{folder}/."), &format!("{}:.", self.id)])
            }
        }
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        let destroy = self.client.command(&["lease", "destroy", &self.id]);
        _ = destroy.and_then(|mut destroy| direct(&mut destroy));
    }
}
