//! Running git on this machine.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};

use host_runtime::{Error, ErrorKind, Result};
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};

/// Set while a hook runs. They would turn git away from the folder that was asked for.
const LOCATING_VARIABLES: [&str; 7] = [
    "GIT_COMMON_DIR",
    "GIT_DIR",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_WORK_TREE",
];

/// How many of git's last lines an error quotes.
const QUOTED_LINES: usize = 12;

/// One run of git.
pub struct Git(Command);

impl Git {
    /// With the user's config. It runs no hook, and doesn't refresh the index on disk.
    pub fn in_folder(folder: &Path) -> Self {
        Self::as_started_by(Command::new("git"), folder)
    }

    /// As `in_folder`, for a git that finds its stdin and stdout as the remote `fd::3,4`.
    pub fn connected(folder: &Path) -> Self {
        let mut shell = Command::new("sh");
        shell.args(["-c", r#"exec git "$@" 3<&0 4>&1 </dev/null >&2"#, "sh"]);
        Self::as_started_by(shell, folder).args(["-c", "protocol.fd.allow=always"])
    }

    fn as_started_by(mut command: Command, folder: &Path) -> Self {
        LOCATING_VARIABLES.iter().for_each(|name| _ = command.env_remove(name));
        command.arg("-C").arg(folder).env("GIT_OPTIONAL_LOCKS", "0");
        Self(command).args(["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor="])
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.0.args(arguments);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    /// It is never killed, since it would leave its lock files. It ends when its pipes close.
    pub fn spawn(mut self) -> Result<Child> {
        self.0.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        self.0.spawn().map_err(|error| {
            Error::new(ErrorKind::Unsupported, "git_missing", format!("git can't be run: {error}"))
                .with_hint("install git on this machine")
        })
    }

    async fn finish(self, input: &[u8]) -> Result<Output> {
        let mut child = self.spawn()?;
        let stdin = child.stdin.take();
        // If git stops reading, its status says why.
        let feed = async { stdin?.write_all(input).await.ok() };
        tokio::join!(child.wait_with_output(), feed).0.map_err(local_failure)
    }

    /// Its stdout, given this stdin.
    pub async fn fed(self, input: &[u8]) -> Result<Vec<u8>> {
        checked(self.finish(input).await?)
    }

    pub async fn output(self) -> Result<Vec<u8>> {
        self.fed(b"").await
    }

    /// Its stdout, without the last line feed.
    pub async fn line(self) -> Result<Vec<u8>> {
        self.output().await.map(without_line_feed)
    }

    /// As `line`, for an answer that is plain text, such as an object's id.
    pub async fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.line().await?).into())
    }

    /// As `line`, for a question that git answers "no" to with the status 1.
    pub async fn optional(self) -> Result<Option<Vec<u8>>> {
        let output = self.finish(b"").await?;
        let found = output.status.code() != Some(1);
        found.then(|| checked(output).map(without_line_feed)).transpose()
    }
}

/// A bare repository in a temporary folder, where none of the user's config counts.
pub struct Scratch(TempDir);

impl Scratch {
    pub async fn new(object_format: &str) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("host-harness-git-").tempdir();
        let scratch = Self(folder.map_err(local_failure)?);
        let init = ["init", "--quiet", "--bare", "--template=", "--object-format", object_format];
        scratch.git(init).output().await?;
        Ok(scratch)
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn git(&self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Git {
        let mut command = Command::new("git");
        for (name, _) in std::env::vars_os() {
            if name.as_bytes().starts_with(b"GIT_") && name != "GIT_EXEC_PATH" {
                command.env_remove(name);
            }
        }
        command.current_dir(self.path()).env_remove("HOME").env_remove("XDG_CONFIG_HOME");
        command.envs([("GIT_DIR", "."), ("GIT_CONFIG_NOSYSTEM", "1"), ("GIT_ATTR_NOSYSTEM", "1")]);
        Git(command).args(arguments)
    }
}

/// The stdout of a git that succeeded.
pub fn checked(output: Output) -> Result<Vec<u8>> {
    match output.status.success() {
        true => Ok(output.stdout),
        false => Err(git_failure(format!("git failed: {}", last_words(&output.stderr)))),
    }
}

fn without_line_feed(mut line: Vec<u8>) -> Vec<u8> {
    line.pop_if(|last| *last == b'\n');
    line
}

/// The records of a listing, each of which ends in `end`.
pub fn records(listing: &[u8], end: u8) -> impl Iterator<Item = &[u8]> {
    listing.split(move |&byte| byte == end).filter(|record| !record.is_empty())
}

pub fn path_in(record: &[u8]) -> PathBuf {
    OsStr::from_bytes(record).into()
}

/// What is before and after the first `separator`.
pub fn split(record: &[u8], separator: u8) -> (&[u8], &[u8]) {
    let mut parts = record.splitn(2, |&byte| byte == separator);
    (parts.next().unwrap_or_default(), parts.next().unwrap_or_default())
}

/// Text that is safe on a terminal, though a sandbox may have written it.
pub fn printable(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).replace(|c: char| c.is_control() && c != '\t', "?")
}

/// The end of what git wrote on stderr.
pub fn last_words(stderr: &[u8]) -> String {
    let lines = records(stderr, b'\n').map(|line| printable(line.trim_ascii_end()));
    let lines: Vec<_> = lines.collect();
    lines[lines.len().saturating_sub(QUOTED_LINES)..].join("\n")
}

pub fn git_failure(message: String) -> Error {
    Error::other("git_failed", message)
}

pub fn local_failure(error: io::Error) -> Error {
    git_failure(format!("git's data can't be read or written on this machine: {error}"))
}
