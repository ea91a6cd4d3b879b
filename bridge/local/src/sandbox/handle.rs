//! One lease's sandbox, as the bridge holds it.

use std::fs::File;
use std::io::{self, PipeReader, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Once};

use bridge_leases::Launch;
use bridge_runner::random;
use bridge_wire::command::signal_name;
use bridge_wire::error::ErrorBody;
use bridge_wire::ids::hex;
use bridge_wire::lease::{Isolation, StopCause};
use bridge_wire::runner::KEY_VARIABLE;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;

use super::client::Client;
use super::ending::Keeper;
use super::expiry::{Expiry, ExpiryFile};
use super::folder::socket_path;
use super::launcher::Launcher;
use super::orders::Orders;
use super::refusal::{io_failure, not_started};
use super::{fate, versioned};

const RUNNER_FILE: &str = "runner.json";

/// What a later bridge needs to take a runner over.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Saved {
    key: String,
    boot_id: String,
    /// All that the earliest of these files say of the isolation.
    isolated: bool,
    isolation: Option<Isolation>,
}

pub struct Sandbox {
    pub runner: Client,
    pub orders: Orders,
    pub isolation: Isolation,
    pub expiry: ExpiryFile,
    pub folder: PathBuf,
    keeper: Arc<Keeper>,
    /// Says why a keeper failed. Its closing is also what ends a keeper that is tied to us.
    stderr: Option<PipeReader>,
    logged: Once,
    /// Saves a look at the folder at each step of a lease that sleeps.
    is_kept: AtomicBool,
}

impl Sandbox {
    /// Starts the processes, after pulling the image if it is missing. Requests can then be sent:
    /// they wait on the socket, which is bound here, where no command can put something else in its
    /// place. After a failure, or if the future is dropped, halt or clear the folder.
    pub async fn launch(
        launcher: &Launcher,
        folder: &Path,
        Launch { spec, origin, .. }: &Launch,
        expiry: Expiry,
    ) -> Result<Self, ErrorBody> {
        let command = launcher.prepare(folder, spec, origin.is_some()).await?;
        let (sandbox, mut stdout) =
            Self::spawn(command, folder, launcher.isolation_of(spec), expiry)
                .map_err(io_failure)?;
        let mut outcome = Vec::new();
        stdout.read_to_end(&mut outcome).await.map_err(io_failure)?;
        if let Ok(outcome) = serde_json::from_slice::<Result<(), ErrorBody>>(&outcome) {
            return outcome.map(|()| sandbox);
        }
        Err(sandbox.give_up("its keeper ended at once").await)
    }

    fn spawn(
        mut command: Command,
        folder: &Path,
        isolation: Isolation,
        expiry: Expiry,
    ) -> io::Result<(Self, pipe::Receiver)> {
        let opened = File::open(folder)?;
        let expiry = ExpiryFile::create(folder, expiry)?;
        let listener = OwnedFd::from(UnixListener::bind(socket_path(&opened))?);
        let (stdout, their_stdout) = io::pipe()?;
        let (stderr, their_stderr) = io::pipe()?;
        rustix::io::ioctl_fionbio(&stderr, true)?;
        let key = hex(&random::<32>());
        command.env(KEY_VARIABLE, &key).stdin(listener).stdout(their_stdout).stderr(their_stderr);
        let sandbox = Self {
            runner: Client::new(opened, key),
            orders: Orders::new(folder),
            isolation,
            expiry,
            folder: folder.into(),
            keeper: Keeper::spawn(command)?,
            stderr: Some(stderr),
            logged: Once::new(),
            is_kept: AtomicBool::new(false),
        };
        Ok((sandbox, pipe::Receiver::from_owned_fd(stdout.into())?))
    }

    /// Records the runner that has answered, for this bridge and later ones.
    pub fn remember(&self, boot_id: String) -> io::Result<()> {
        let saved = Saved {
            key: self.runner.key.clone(),
            boot_id: self.runner.boot_id.get_or_init(|| boot_id).clone(),
            isolated: self.isolation != Isolation::None,
            isolation: Some(self.isolation),
        };
        versioned::write(&self.folder.join(RUNNER_FILE), saved)
    }

    /// Takes over what an earlier bridge started, if it still runs.
    pub async fn adopt(folder: &Path) -> Option<Self> {
        let saved: Saved = versioned::read(&folder.join(RUNNER_FILE)).ok()?;
        let expiry = ExpiryFile::open(folder).ok()?;
        let keeper = Keeper::find(&expiry).ok()??;
        let runner = Client::new(File::open(folder).ok()?, saved.key);
        runner.boot_id.set(saved.boot_id).ok()?;
        let older = if saved.isolated { Isolation::Bubblewrap } else { Isolation::None };
        Some(Self {
            runner,
            orders: Orders::new(folder),
            isolation: saved.isolation.unwrap_or(older),
            expiry,
            folder: folder.into(),
            keeper,
            stderr: None,
            logged: Once::new(),
            is_kept: AtomicBool::new(false),
        })
    }

    /// Resolves once the keeper has exited, with why the sandbox stopped.
    pub async fn gone(&self) -> StopCause {
        self.keeper.exited().await;
        if let Some(report) = self.expiry.report() {
            // The runner's log has gone with the folder.
            self.logged.call_once(|| {
                let folder = self.folder.display();
                let last_lines = &report.last_lines;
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

    /// Makes its files outlast it, however it stops.
    pub fn keep_files(&self) -> io::Result<()> {
        if !self.is_kept.load(Relaxed) {
            fate::keep(&self.folder)?;
            self.is_kept.store(true, Relaxed);
        }
        Ok(())
    }

    /// Lets the copy that it began with go when it stops, unless it has been told to keep its files.
    pub fn release_files(&self) -> io::Result<()> {
        if self.is_kept.load(Relaxed) { Ok(()) } else { fate::release(&self.folder) }
    }

    /// Ends every process, with no help from the runner.
    pub async fn end(&self) {
        self.keeper.end().await;
    }

    /// Ends a sandbox that did not start. The cause is what the keeper, bubblewrap or the runner
    /// complained of, or else `symptom`.
    pub async fn give_up(&self, symptom: &str) -> ErrorBody {
        self.end().await;
        let mut said = self.expiry.report().map_or(Vec::new(), |it| it.last_lines.into_bytes());
        if let Some(stderr) = &self.stderr {
            let _ = stderr.take(2000).read_to_end(&mut said);
        }
        let said = String::from_utf8_lossy(&said);
        // The lines of the runner's log are JSON.
        let lines = said.lines().filter(|line| !line.is_empty() && !line.starts_with('{'));
        let lines: Vec<_> = lines.map(|line| line.trim_start_matches("error: ")).collect();
        if lines.is_empty() { not_started(symptom) } else { not_started(lines.join("; ")) }
    }
}
