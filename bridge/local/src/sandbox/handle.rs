//! One lease's sandbox, as the bridge holds it.

use std::fs::{self, File};
use std::io::{self, PipeReader, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Once, OnceLock};

use bridge_runner::{pollable, random};
use bridge_wire::command::signal_name;
use bridge_wire::error::ErrorBody;
use bridge_wire::ids::hex;
use bridge_wire::lease::StopCause;
use bridge_wire::runner::KEY_VARIABLE;
use bridge_wire::spec::Spec;
use rustix::process::{self as sys, Pid, PidfdFlags, Signal, WaitId, WaitIdOptions};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, Interest, unix::AsyncFd};
use tokio::net::unix::pipe;

use super::client::Client;
use super::expiry::{Expiry, ExpiryFile};
use super::folder::socket_path;
use super::launcher::{BUBBLEWRAP, Launcher, NO_ISOLATION};
use super::leftovers;
use super::refusal::{io_failure, not_started};
use crate::store::Versioned;

const RUNNER_FILE: &str = "runner.json";

/// What a later bridge needs to take a runner over.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Saved {
    key: String,
    boot_id: String,
    /// All that 0.2.0 writes or reads of the isolation.
    isolated: bool,
    isolation: Option<String>,
}

/// The process outside a sandbox that ends it, and that exits only when all of it has.
struct Keeper {
    process: AsyncFd<OwnedFd>,
    /// The signal that killed it, which only the bridge that started it can learn.
    killed_by: OnceLock<i32>,
}

impl Keeper {
    fn of(pid: Pid) -> io::Result<Arc<Self>> {
        let process = pollable(sys::pidfd_open(pid, PidfdFlags::empty())?, Interest::READABLE)?;
        Ok(Arc::new(Self { process, killed_by: OnceLock::new() }))
    }

    /// Takes the command, so that our copies of its pipes and its socket are closed.
    fn spawn(mut command: Command) -> io::Result<Arc<Self>> {
        let mut child = command.spawn()?;
        let keeper = Self::of(Pid::from_child(&child)).inspect_err(|_| {
            let _ = child.kill().and_then(|()| child.wait());
        })?;
        // A launch that is given up must leave no zombie.
        let reaped = keeper.clone();
        tokio::spawn(async move { reaped.exited().await });
        Ok(keeper)
    }

    fn find(expiry: &ExpiryFile) -> io::Result<Option<Arc<Self>>> {
        let Some(pid) = expiry.keeper()? else { return Ok(None) };
        let keeper = Self::of(pid);
        // Had it exited in between, the number could be a stranger's.
        if expiry.keeper()? == Some(pid) { keeper.map(Some) } else { Ok(None) }
    }

    async fn exited(&self) {
        let _ = self.process.readable().await;
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG;
        if let Ok(Some(status)) = sys::waitid(WaitId::PidFd(self.process.as_fd()), options)
            && let Some(signal) = status.terminating_signal()
        {
            let _ = self.killed_by.set(signal);
        }
    }

    async fn end(&self) {
        for signal in [Signal::TERM, Signal::CONT] {
            let _ = sys::pidfd_send_signal(&self.process, signal);
        }
        self.exited().await;
    }
}

pub struct Sandbox {
    pub runner: Client,
    /// `container`, `bubblewrap` or `none`.
    pub isolation: String,
    pub expiry: ExpiryFile,
    folder: PathBuf,
    keeper: Arc<Keeper>,
    /// Says why a keeper failed. Its closing is also what ends a keeper that is tied to us.
    stderr: Option<PipeReader>,
    logged: Once,
}

impl Sandbox {
    /// Starts the processes, after pulling the image if it is missing. Requests can then be sent:
    /// they wait on the socket, which is bound here, where no command can put something else in its
    /// place. After a failure, or if the future is dropped, [`clear`] the folder.
    pub async fn launch(
        launcher: &Launcher,
        folder: &Path,
        spec: &Spec,
        expiry: Expiry,
    ) -> Result<Self, ErrorBody> {
        let (command, isolation) = launcher.prepare(folder, spec).await?;
        let (sandbox, mut stdout) =
            Self::spawn(command, folder, isolation, expiry).map_err(io_failure)?;
        let mut outcome = Vec::new();
        stdout.read_to_end(&mut outcome).await.map_err(io_failure)?;
        if let Ok(outcome) = serde_json::from_slice::<Result<(), ErrorBody>>(&outcome) {
            return outcome.map(|()| sandbox);
        }
        sandbox.end().await;
        Err(not_started(sandbox.complaint().unwrap_or("its keeper ended at once".into())))
    }

    fn spawn(
        mut command: Command,
        folder: &Path,
        isolation: &str,
        expiry: Expiry,
    ) -> io::Result<(Self, pipe::Receiver)> {
        let (opened, expiry) = (File::open(folder)?, ExpiryFile::create(folder, expiry)?);
        let listener = OwnedFd::from(UnixListener::bind(socket_path(&opened))?);
        let ((stdout, their_stdout), (stderr, their_stderr)) = (io::pipe()?, io::pipe()?);
        rustix::io::ioctl_fionbio(&stderr, true)?;
        let key = hex(&random::<32>());
        command.env(KEY_VARIABLE, &key).stdin(listener).stdout(their_stdout).stderr(their_stderr);
        let sandbox = Self {
            runner: Client::new(opened, key),
            isolation: isolation.into(),
            expiry,
            folder: folder.into(),
            keeper: Keeper::spawn(command)?,
            stderr: Some(stderr),
            logged: Once::new(),
        };
        Ok((sandbox, pipe::Receiver::from_owned_fd(stdout.into())?))
    }

    /// Records the runner that has answered, for this bridge and later ones.
    pub fn remember(&self, boot_id: String) -> io::Result<()> {
        let saved = Saved {
            key: self.runner.key().into(),
            boot_id: self.runner.boot_id.get_or_init(|| boot_id).clone(),
            isolated: self.isolation != NO_ISOLATION,
            isolation: Some(self.isolation.clone()),
        };
        Versioned::write(&self.folder.join(RUNNER_FILE), saved)
    }

    /// Takes over what an earlier bridge started, if it still runs.
    pub async fn adopt(folder: &Path) -> Option<Self> {
        let saved = fs::read(folder.join(RUNNER_FILE)).ok()?;
        let saved = serde_json::from_slice::<Versioned<Saved>>(&saved).ok()?.content;
        let expiry = ExpiryFile::open(folder).ok()?;
        let keeper = Keeper::find(&expiry).ok()??;
        let runner = Client::new(File::open(folder).ok()?, saved.key);
        runner.boot_id.set(saved.boot_id).ok()?;
        let older = if saved.isolated { BUBBLEWRAP } else { NO_ISOLATION };
        Some(Self {
            runner,
            isolation: saved.isolation.unwrap_or(older.into()),
            expiry,
            folder: folder.into(),
            keeper,
            stderr: None,
            logged: Once::new(),
        })
    }

    /// Resolves once the keeper has exited, with why the sandbox stopped.
    pub async fn gone(&self) -> StopCause {
        self.keeper.exited().await;
        if let Some(report) = self.expiry.report() {
            // The runner's log has gone with the folder.
            self.logged.call_once(|| {
                let (folder, last_lines) = (self.folder.display(), &report.last_lines);
                tracing::info!(%folder, last_lines, "a sandbox's runner has gone");
            });
            return report.cause;
        }
        let message = match self.keeper.killed_by.get() {
            Some(signal) => format!("its keeper was killed by {}", signal_name(*signal)),
            None if self.expiry.is_removed() => return StopCause::Unknown,
            None => "its keeper was killed".into(),
        };
        StopCause::Platform { message }
    }

    /// Ends every process, with no help from the runner.
    pub async fn end(&self) {
        self.keeper.end().await;
    }

    /// What the keeper, bubblewrap or the runner complained of, once the sandbox has ended.
    pub fn complaint(&self) -> Option<String> {
        let mut said = self.expiry.report().map_or(Vec::new(), |it| it.last_lines.into_bytes());
        if let Some(stderr) = &self.stderr {
            let _ = stderr.take(2000).read_to_end(&mut said);
        }
        let said = String::from_utf8_lossy(&said);
        // The lines of the runner's log are JSON.
        let lines = said.lines().filter(|line| !line.is_empty() && !line.starts_with('{'));
        let lines: Vec<_> = lines.map(|line| line.trim_start_matches("error: ")).collect();
        (!lines.is_empty()).then(|| lines.join("; "))
    }
}

/// Ends whatever sandbox is in `folder`, in whatever state it was left, and removes the folder.
pub async fn clear(folder: &Path) -> io::Result<()> {
    match ExpiryFile::open(folder) {
        Ok(expiry) => {
            // A keeper that has not taken the lock yet reads this, and starts nothing. It also ends
            // one that we can't signal, if more slowly.
            let _ = expiry.write(Expiry::PAST);
            if let Some(keeper) = Keeper::find(&expiry)? {
                keeper.end().await;
            }
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        Err(error) => return Err(error),
    }
    leftovers::remove(folder).await
}
