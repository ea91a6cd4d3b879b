//! The background bridge: one for each state folder, started on demand and gone when unused.
//!
//! Three lock files keep that free of races. The bridge holds `serving.lock` for as long as it
//! lives. Clients share `clients.lock`, which the bridge must get to itself before it exits.
//! Whoever may start a bridge holds `starting.lock`.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use bridge_local::Bridge;
use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use tokio::task::JoinHandle;

use super::bridge::{self, Isolation, LISTENING};
use super::config_file::TOKEN_VARIABLE;
use super::print::{self, refusal};
use super::{Global, progress};

const FORMAT: u32 = 1;
const CHECK: Duration = Duration::from_secs(1);

/// `background.json`, which only its owner can read.
#[derive(Serialize, Deserialize)]
struct Address {
    format: u32,
    url: String,
    token: String,
}

pub fn state_dir(global: &Global) -> Result<PathBuf> {
    let variable =
        |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let usual = || {
        Some(
            variable("XDG_STATE_HOME")
                .or_else(|| Some(variable("HOME")?.join(".local/state")))?
                .join("host-harness"),
        )
    };
    let folder = global.state_dir.clone().or_else(usual).ok_or_else(|| {
        refusal("there is no HOME to keep leases in", "name a folder with --state-dir")
    })?;
    Ok(std::path::absolute(folder)?)
}

/// A client's claim on the background bridge, which it starts again if it dies.
pub struct Background {
    pub url: String,
    pub token: String,
    _client: File,
    watching: JoinHandle<()>,
}

impl Background {
    pub async fn join(global: &Global) -> Result<Self> {
        let (folder, isolation) = (state_dir(global)?, global.isolation);
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&folder)
            .with_context(|| format!("the state folder {} can't be made", folder.display()))?;
        let client = open(&folder, "clients.lock")?;
        client.lock_shared()?;
        let ensure = move || {
            let folder = folder.clone();
            tokio::task::spawn_blocking(move || ensure_running(&folder, isolation))
        };
        let Address { url, token, .. } =
            progress::during("starting the local bridge", ensure()).await??;
        let watching = tokio::spawn(async move {
            tokio::time::sleep(CHECK).await;
            while let Ok(Ok(_)) = ensure().await {
                tokio::time::sleep(CHECK).await;
            }
        });
        Ok(Self { url, token, _client: client, watching })
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.watching.abort();
    }
}

fn ensure_running(folder: &Path, isolation: Isolation) -> Result<Address> {
    let starting = open(folder, "starting.lock")?;
    starting.lock()?;
    let path = folder.join("background.json");
    let known =
        fs::read(&path).ok().and_then(|bytes| serde_json::from_slice::<Address>(&bytes).ok());
    if known.as_ref().is_some_and(|address| address.format > FORMAT) {
        bail!("{} was written by a later version of host-harness", path.display());
    }
    if open(folder, "serving.lock")?.try_lock().is_err() {
        return known.ok_or_else(|| {
            refusal(
                format!("a bridge serves {}, and its address is lost", folder.display()),
                "stop that `host-harness bridge` process; its leases stay",
            )
        });
    }
    // The same address again lets a command that was under way reattach.
    let token = known.as_ref().map_or_else(bridge::new_token, |known| Ok(known.token.clone()))?;
    let same = known.as_ref().and_then(|known| known.url.strip_prefix("http://")?.parse().ok());
    let listen = std::net::TcpListener::bind(same.unwrap_or(bridge::ANY_PORT))
        .or_else(|_| std::net::TcpListener::bind(bridge::ANY_PORT))?
        .local_addr()?;
    // Written first: a bridge must never serve at an address that nobody can learn.
    let address = Address { format: FORMAT, url: format!("http://{listen}"), token };
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&serde_json::to_vec(&address)?)
        .with_context(|| format!("{} can't be written", path.display()))?;
    file.persist(path)?;
    spawn(folder, isolation, &listen.to_string(), &address.token)?;
    Ok(address)
}

fn spawn(folder: &Path, isolation: Isolation, listen: &str, token: &str) -> Result<()> {
    let log = folder.join("background.log");
    let isolation = isolation.to_possible_value().unwrap_or_default();
    let mut child = Command::new(std::env::current_exe()?)
        .args([
            "bridge",
            "--background",
            "--listen",
            listen,
            "--isolation",
            isolation.get_name(),
            "--state-dir",
        ])
        .arg(folder)
        .env(TOKEN_VARIABLE, token)
        .current_dir("/")
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(File::create(&log)?)
        .spawn()?;
    let mut first = String::new();
    BufReader::new(child.stdout.take().context("the bridge has no stdout")?)
        .read_line(&mut first)?;
    std::thread::spawn(move || child.wait());
    let said = fs::read_to_string(&log).unwrap_or_default();
    if !first.starts_with(LISTENING) {
        bail!("the local bridge did not start: {}", said.trim().trim_start_matches("error: "));
    }
    said.lines()
        .filter_map(|line| line.split_once(": "))
        .for_each(|(label, text)| print::remark(label, text));
    Ok(())
}

/// The bridge's side of the locks. `serving` is let go first, so a client that was waiting for
/// `clients` finds the post free.
pub struct Post {
    _serving: File,
    clients: File,
}

impl Post {
    pub fn take(folder: &Path) -> Result<Self> {
        // Its own session, so that closing the terminal that started it doesn't end it.
        _ = rustix::process::setsid();
        let serving = open(folder, "serving.lock")?;
        serving.lock()?;
        Ok(Self { _serving: serving, clients: open(folder, "clients.lock")? })
    }

    /// Returns once the bridge has neither leases nor clients, and keeps new clients waiting.
    pub async fn until_unused(&self, bridge: &Bridge) {
        loop {
            bridge.finished().await;
            if self.clients.try_lock().is_ok() {
                return;
            }
            tokio::time::sleep(CHECK).await;
        }
    }
}

fn open(folder: &Path, name: &str) -> Result<File> {
    let path = folder.join(name);
    File::options()
        .create(true)
        .append(true)
        .mode(0o600)
        .open(&path)
        .with_context(|| format!("{} can't be opened", path.display()))
}
