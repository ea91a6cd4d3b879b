//! The `host-harness` binary, run as a person would run it.

use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::LazyLock;

use serde_json::Value;
use tempfile::TempDir;

/// The repository.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Cargo, at the repository's root.
pub fn cargo() -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    // A build script that watches these would run again for the values that a test is given.
    for (name, _) in std::env::vars()
        .filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
    {
        cargo.env_remove(name);
    }
    cargo.current_dir(root());
    cargo
}

/// The binary: `EVERMORE_TEST_HARNESS`, or else the one that this checkout builds. Cargo builds
/// another package's binary for a test only when asked, so this asks.
pub fn binary() -> &'static Path {
    static BINARY: LazyLock<PathBuf> = LazyLock::new(|| {
        if let Some(given) = std::env::var_os("EVERMORE_TEST_HARNESS") {
            return given.into();
        }
        let profile = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().to_owned();
        let mut cargo = cargo();
        cargo.args(["build", "--quiet", "--bin", "host-harness"]);
        assert!(
            cargo
                .args(profile.ends_with("release").then_some("--release"))
                .status()
                .unwrap()
                .success()
        );
        profile.join("host-harness")
    });
    &BINARY
}

/// A person's shell, with a home, a temporary folder and a state folder of its own.
pub struct Cli {
    folder: TempDir,
    /// Given to every invocation.
    pub options: Vec<String>,
}

impl Default for Cli {
    fn default() -> Self {
        let folder = tempfile::tempdir().unwrap();
        for name in ["home", "tmp"] {
            std::fs::create_dir(folder.path().join(name)).unwrap();
        }
        Self { folder, options: Vec::new() }
    }
}

impl Cli {
    /// One that passes `--config` with this in it.
    pub fn with_config(config: &Value) -> Self {
        let mut cli = Self::default();
        let path = cli.path("config.json");
        std::fs::write(&path, config.to_string()).unwrap();
        cli.options = vec!["--config".into(), path.display().to_string()];
        cli
    }

    /// A path in its working directory.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// An invocation with no input, and its output piped.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(binary());
        command.args(&self.options).args(arguments).current_dir(self.folder.path());
        command
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("HOME", self.path("home"))
            .env("TMPDIR", self.path("tmp"));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Finished {
        self.command(arguments).output().unwrap().into()
    }

    /// The stdout of an invocation that must succeed.
    #[track_caller]
    pub fn ok(&self, arguments: &[&str]) -> String {
        let finished = self.run(arguments);
        assert_eq!(finished.code, Some(0), "{arguments:?}: {finished:#?}");
        finished.stdout
    }

    /// The result of an invocation that must succeed, under `--json`.
    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.ok(&[&["--json"], arguments].concat())).unwrap()
    }
}

#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Finished {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}
