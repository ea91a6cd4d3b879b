//! Running a script in a sandbox, with its stdin and stdout joined to git on this machine.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bridge_transfer::Limits;
use bridge_wire::frame::Stream;
use bytes::BytesMut;
use host_runtime::{
    Command, Console, Control, Environment, Error, ErrorKind, Event, Lease, Peer, Result, Status,
};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio_util::sync::CancellationToken;

use super::program::{Git, git_failure, last_words, local_failure, printable, records};

/// Also how long a script can keep its sandbox awake after this process was killed.
const TIMEOUT_MS: u64 = 2 * 60 * 60 * 1000;
const CHUNK_BYTES: usize = 256 << 10;
const STDERR_BYTES: usize = 64 << 10;
/// What opens a line of stderr that is a report; see `prelude.sh`.
const REPORT: &[u8] = b"host-harness: ";

/// The way to git in one sandbox.
pub struct Channel<'a> {
    pub(super) environment: &'a Environment,
    pub(super) lease: &'a Lease,
    /// The lease under whose name fetched refs arrive.
    pub(super) name: &'a str,
    stopped: CancellationToken,
}

/// A script for a sandbox's `sh`, about the repository in one folder of the workspace.
pub struct Script(Command);

impl Script {
    pub fn new(text: &str, folder: &Path) -> Self {
        let mut command = Command::shell([include_str!("prelude.sh"), text].concat());
        command.argv.push("host-harness-git".into());
        command.timeout_ms = Some(TIMEOUT_MS);
        Self(command).path(folder)
    }

    /// Adds an argument for the script to `unescape`.
    pub fn path(self, path: &Path) -> Self {
        let escape = |&byte: &u8| match byte {
            b' '..=b'~' if byte != b'\\' => char::from(byte).to_string(),
            _ => format!("\\0{byte:03o}"),
        };
        self.argument(path.as_os_str().as_bytes().iter().map(escape).collect::<String>())
    }

    pub fn argument(mut self, argument: impl Into<String>) -> Self {
        self.0.argv.push(argument.into());
        self
    }
}

/// How a script ended. A sandbox can say anything here.
pub struct Reply {
    /// The words of each report.
    reports: Vec<Vec<String>>,
    /// What went wrong, at either end.
    failures: Vec<String>,
    /// What git on this machine wrote on stderr.
    pub remarks: String,
}

impl Reply {
    /// The other words of each report that starts with `kind`.
    pub fn reports(&self, kind: &'static str) -> impl Iterator<Item = &[String]> {
        let reports = self.reports.iter().filter_map(|words| words.split_first());
        reports.filter(move |(first, _)| *first == kind).map(|(_, rest)| rest)
    }

    pub fn says(&self, kind: &'static str) -> bool {
        self.reports(kind).next().is_some()
    }

    pub fn check(self) -> Result<Self> {
        if self.failures.is_empty() { Ok(self) } else { Err(git_failure(self.failures.join("\n"))) }
    }
}

impl<'a> Channel<'a> {
    pub fn new(environment: &'a Environment, lease: &'a Lease) -> Self {
        Self { environment, lease, name: &lease.id, stopped: CancellationToken::new() }
    }

    pub(crate) fn fetching_as(self, name: &'a str) -> Self {
        Self { name, ..self }
    }

    /// Ends git in the sandbox, and makes what is under way fail. Await that, so that both ends
    /// can clean up.
    pub fn stop(&self) {
        self.stopped.cancel();
    }

    /// Fails if the sandbox has no git.
    pub async fn require_git(&self) -> Result<()> {
        self.run_alone(Script::new("", Path::new(""))).await.map(drop)
    }

    /// Runs a script that must succeed, and that has no use for its streams.
    pub(super) async fn run_alone(&self, script: Script) -> Result<Reply> {
        self.run(script, tokio::io::empty(), tokio::io::sink()).await?.check()
    }

    /// Runs `script` there and `git` here, each reading what the other writes.
    pub(super) async fn join(&self, script: Script, git: Git) -> Result<Reply> {
        let mut child = git.spawn()?;
        let (Some(stdin), Some(stdout), Some(mut stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            unreachable!("git is started with three pipes");
        };
        let finish = async {
            let mut said = Vec::new();
            (&mut stderr).take(STDERR_BYTES as u64).read_to_end(&mut said).await?;
            tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await?;
            Ok((child.wait().await?, said))
        };
        let (reply, finished) = tokio::join!(self.run(script, stdout, stdin), finish);
        let mut reply = reply?;
        let (status, said) = finished.map_err(local_failure)?;
        reply.remarks = last_words(&said);
        if !status.success() {
            reply.failures.push(format!("git failed on this machine: {}", reply.remarks));
        }
        Ok(reply)
    }

    /// Runs `script` with this stdin and stdout.
    pub(super) async fn run(
        &self,
        Script(command): Script,
        mut stdin: impl AsyncRead + Unpin,
        stdout: impl AsyncWrite + Unpin,
    ) -> Result<Reply> {
        let (console, Peer { mut events, controls }, input) = Console::streaming();
        let feed = async move {
            let mut chunk = BytesMut::with_capacity(CHUNK_BYTES);
            while stdin.read_buf(&mut chunk).await.is_ok_and(|length| length > 0)
                && input.send(Ok(chunk.split().freeze())).await.is_ok()
            {
                chunk.reserve(CHUNK_BYTES);
            }
        };
        let drain = async {
            let mut stdout = Some(stdout);
            let mut said = Vec::new();
            let mut failures = Vec::new();
            let mut room = Limits::default().max_bytes;
            while let Some(event) = events.recv().await {
                match (event, &mut stdout) {
                    (Event::Output(Stream::Stdout, bytes), Some(writer)) => {
                        room = room.saturating_sub(bytes.len() as u64);
                        let written = match room {
                            0 => Err(std::io::ErrorKind::FileTooLarge.into()),
                            _ => {
                                async { writer.write_all(&bytes).await.and(writer.flush().await) }
                                    .await
                            }
                        };
                        if let Err(error) = written {
                            failures.push(format!("what the sandbox sent was not taken: {error}"));
                            stdout = None;
                            _ = controls.send(Control::Cancel);
                        }
                    }
                    (Event::Output(Stream::Stderr, bytes), _) => {
                        said.extend(bytes.iter().take(STDERR_BYTES - said.len()))
                    }
                    _ => {}
                }
            }
            (said, failures)
        };
        let cancel = async {
            self.stopped.cancelled().await;
            _ = controls.send(Control::Cancel);
            std::future::pending().await
        };
        let execute = self.environment.execute(self.lease, &command, console);
        let (status, (said, mut failures), ()) = tokio::select! {
            ended = async { tokio::join!(execute, drain, feed) } => ended,
            never = cancel => never,
        };
        let (reports, complaints): (Vec<_>, Vec<_>) =
            records(&said, b'\n').partition(|line| line.starts_with(REPORT));
        match status? {
            Status::Exited(0) => {}
            _ if !failures.is_empty() => {}
            Status::TimedOut => failures.push("git in the sandbox took over two hours".into()),
            _ => {
                let complaint = last_words(&complaints.join(&b'\n'));
                failures.push(format!("git failed in the sandbox: {complaint}"));
            }
        }
        let words = |line: &&[u8]| records(&line[REPORT.len()..], b' ').map(printable).collect();
        let reports = reports.iter().map(words).collect();
        let reply = Reply { reports, failures, remarks: String::new() };
        if reply.says("no-git") {
            return Err(Error::new(
                ErrorKind::Unsupported,
                "git_missing",
                "the sandbox has no git",
            )
            .with_hint("add git to its image; --sync, --pull and `diff` need none there"));
        }
        Ok(reply)
    }
}
