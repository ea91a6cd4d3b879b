//! One lease's sandbox, as the bridge holds it: a folder, a keeper and the runner under it.

mod bubblewrap;
mod client;
mod launcher;

use std::fs::{self, File};
use std::io::{self, PipeReader, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use bridge_runner::keeper::{Expiry, ExpiryFile, remove_tree, socket_path};
use bridge_runner::{pollable, web};
use bridge_wire::ids::hex;
use bridge_wire::runner::KEY_VARIABLE;
pub use client::{Client, within};
pub use launcher::Launcher;
use rustix::process::{self as sys, Pid, PidfdFlags, Signal, WaitId, WaitIdOptions};
use serde::{Deserialize, Serialize};
use tokio::io::{Interest, unix::AsyncFd};

use crate::store::Versioned;

const RUNNER_FILE: &str = "runner.json";

/// What a later bridge needs to take a runner over.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Saved {
    key: String,
    boot_id: String,
    isolated: bool,
}

/// The process outside a sandbox that ends it, and that exits only when all of it has.
struct Keeper(AsyncFd<OwnedFd>);

impl Keeper {
    fn of(pid: Pid) -> io::Result<Self> {
        pollable(sys::pidfd_open(pid, PidfdFlags::empty())?, Interest::READABLE).map(Self)
    }

    fn find(expiry: &ExpiryFile) -> io::Result<Option<Self>> {
        let Some(pid) = expiry.keeper()? else { return Ok(None) };
        let keeper = Self::of(pid);
        // Had it exited in between, the number could be a stranger's.
        if expiry.keeper()? == Some(pid) { keeper.map(Some) } else { Ok(None) }
    }

    async fn exited(&self) {
        let _ = self.0.readable().await;
        // It is our child, unless an earlier bridge started it.
        let _ = sys::waitid(
            WaitId::PidFd(self.0.as_fd()),
            WaitIdOptions::EXITED | WaitIdOptions::NOHANG,
        );
    }

    async fn end(&self) {
        for signal in [Signal::TERM, Signal::CONT] {
            let _ = sys::pidfd_send_signal(&self.0, signal);
        }
        self.exited().await;
    }
}

pub struct Sandbox {
    pub runner: Client,
    pub isolated: bool,
    pub expiry: ExpiryFile,
    folder: PathBuf,
    keeper: Keeper,
    /// Says why a start failed. Its closing is also what ends a keeper that is tied to us.
    stderr: Option<PipeReader>,
}

impl Sandbox {
    /// Starts the processes. Requests can be sent at once: they wait on the socket, which is bound
    /// here, where no command can put something else in its place.
    pub fn launch(
        launcher: &Launcher,
        folder: &Path,
        internet: bool,
        expiry: Expiry,
    ) -> io::Result<Self> {
        fs::create_dir(folder)?;
        let (opened, expiry) = (File::open(folder)?, ExpiryFile::create(folder, expiry)?);
        let listener = OwnedFd::from(UnixListener::bind(socket_path(&opened))?);
        let (key, (stderr, their_stderr)) = (hex(&web::random::<32>()), io::pipe()?);
        rustix::io::ioctl_fionbio(&stderr, true)?;
        let mut command = launcher.prepare(folder, internet)?;
        command.env(KEY_VARIABLE, &key).stdin(listener).stdout(Stdio::null()).stderr(their_stderr);
        let mut child = command.spawn()?;
        let keeper = Keeper::of(Pid::from_child(&child)).inspect_err(|_| {
            let _ = child.kill().and_then(|()| child.wait());
        })?;
        Ok(Self {
            runner: Client::new(opened, key),
            isolated: launcher.bubblewrap.is_ok(),
            expiry,
            folder: folder.into(),
            keeper,
            stderr: Some(stderr),
        })
    }

    /// Records the runner that has answered, for this bridge and later ones.
    pub fn remember(&self, boot_id: String) -> io::Result<()> {
        let boot_id = self.runner.boot_id.get_or_init(|| boot_id).clone();
        let saved = Saved { key: self.runner.key().into(), boot_id, isolated: self.isolated };
        Versioned::write(&self.folder.join(RUNNER_FILE), saved)
    }

    /// Takes over what an earlier bridge started, if it still runs.
    pub fn adopt(folder: &Path) -> Option<Self> {
        let saved = fs::read(folder.join(RUNNER_FILE)).ok()?;
        let saved = serde_json::from_slice::<Versioned<Saved>>(&saved).ok()?.content;
        let expiry = ExpiryFile::open(folder).ok()?;
        let keeper = Keeper::find(&expiry).ok()??;
        let runner = Client::new(File::open(folder).ok()?, saved.key);
        runner.boot_id.set(saved.boot_id).ok()?;
        Some(Self {
            runner,
            isolated: saved.isolated,
            expiry,
            folder: folder.into(),
            keeper,
            stderr: None,
        })
    }

    /// Resolves once the sandbox's processes have all ended.
    pub async fn gone(&self) {
        self.keeper.exited().await;
    }

    /// Ends every process, with no help from the runner.
    pub async fn end(&self) {
        self.keeper.end().await;
    }

    /// What the keeper, bubblewrap or the runner have said.
    pub fn complaint(&self) -> Option<String> {
        let mut said = Vec::new();
        let _ = self.stderr.as_ref()?.take(2000).read_to_end(&mut said);
        let said = String::from_utf8_lossy(&said);
        Some(said.trim().trim_start_matches("error: ").replace('\n', "; "))
            .filter(|it| !it.is_empty())
    }
}

/// Ends whatever sandbox is in `folder`, in whatever state it was left, and removes the folder.
pub async fn clear(folder: &Path) -> io::Result<()> {
    match ExpiryFile::open(folder) {
        Ok(expiry) => {
            // Ends even a keeper that we can't signal, if more slowly.
            let _ = expiry.write(Expiry { ends_at: 0, held_until: 0, active_at: 0, idle_ms: 0 });
            if let Some(keeper) = Keeper::find(&expiry)? {
                keeper.end().await;
            }
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        Err(error) => return Err(error),
    }
    if !fs::exists(folder)? {
        return Ok(());
    }
    let folder = folder.to_owned();
    tokio::task::spawn_blocking(move || remove_tree(&folder)).await?
}
