//! The Docker engine that tests and benchmarks use. It is never the user's own, unless they name it.

use std::env;
use std::ffi::OsStr;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};

use crate::workspace::{command, root, succeeds};

/// Names an engine that is already running.
pub const VARIABLE: &str = "EVERMORE_TEST_DOCKER";
pub const HOW_TO_GET: &str = "run this as root, with Node 24, `apt install docker.io iptables iproute2 procps mmdebstrap apt-utils busybox-static` and `docker-buildx` on PATH (conda-forge has it)";

/// What `tests/docker/engine` runs, beyond the programs that every Debian has.
const PROGRAMS: &str =
    "dockerd docker docker-buildx iptables ip pgrep mmdebstrap apt-ftparchive busybox node";

/// Dropping it stops the engine, if this task started it.
pub struct Engine {
    /// Its `DOCKER_HOST`.
    pub host: String,
    process: Option<Child>,
}

impl Engine {
    pub fn is_available() -> bool {
        let installed = |program| succeeds("sh", &["-c", "command -v \"$0\"", program]);
        env::var_os(VARIABLE).is_some()
            || rustix::process::geteuid().is_root() && PROGRAMS.split(' ').all(installed)
    }

    /// The engine that is named in [`VARIABLE`], or else a new one.
    pub fn open() -> Result<Self> {
        if let Ok(host) = env::var(VARIABLE) {
            return Ok(Self { host, process: None });
        }
        eprintln!("Starting a Docker engine, and making its images");
        let mut process = command(root().join("tests/docker/engine"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let stdout = process.stdout.take().context("no stdout")?;
        let mut engine = Self { host: String::new(), process: Some(process) };
        engine.host = BufReader::new(stdout)
            .lines()
            .next()
            .context("the engine did not start; its message is above")??;
        Ok(engine)
    }

    /// `program`, with `docker` pointed at this engine.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = command(program);
        command.env(VARIABLE, &self.host).env("DOCKER_HOST", &self.host);
        if let Some(settings) = self.beside_socket("client") {
            command.env("DOCKER_CONFIG", settings);
        }
        command
    }

    /// The same, in the engine's network, from where its containers can be reached.
    pub fn command_in_network(&self, program: &str) -> Command {
        let Some(network) = self.beside_socket("net") else { return self.command(program) };
        let mut command = self.command("nsenter");
        command.arg(format!("--net={}", network.display())).arg(program);
        command
    }

    /// One of the files that `tests/docker/engine` keeps there, and other engines lack.
    fn beside_socket(&self, name: &str) -> Option<PathBuf> {
        let socket = Path::new(self.host.strip_prefix("unix://")?);
        Some(socket.with_file_name(name)).filter(|path| path.is_symlink() || path.exists())
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        // Waiting closes its stdin first, which is what stops it.
        _ = self.process.as_mut().map(Child::wait);
    }
}
