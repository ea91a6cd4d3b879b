//! Reaching the background bridge, and starting it when it is not there.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use host_harness::{private_folder, random};
use tokio::task::{JoinHandle, spawn_blocking};

use super::address::{self, Address};
use super::locks;
use super::variables::{self, Settings, Variables};
use crate::cli::config_file::TOKEN_VARIABLE;
use crate::cli::global::Global;
use crate::cli::local::start::{ANY_PORT, LISTENING};
use crate::cli::print::{self, refusal};
use crate::cli::{process, progress};

const CHECK_INTERVAL: Duration = Duration::from_secs(1);
const STOP_LIMIT: Duration = Duration::from_secs(30);
const STOP_BY_HAND: &str = "stop its `host-harness bridge --background` process; its leases stay, \
                            and the next command starts it again";

/// A claim on the background bridge, which it starts again if it dies.
pub struct Client {
    pub url: String,
    pub token: String,
    folder: PathBuf,
    _claim: File,
    watching: JoinHandle<()>,
}

impl Client {
    pub async fn join(global: &Global) -> Result<Self> {
        Self::join_at(global.state_folder()?, Variables::of_this_process()).await
    }

    pub async fn join_at(folder: PathBuf, given: Variables) -> Result<Self> {
        private_folder(&folder)
            .with_context(|| format!("the state folder {} can't be made", folder.display()))?;
        let claim = locks::open(&folder, locks::CLIENTS)?;
        claim.lock_shared()?;
        let joining = {
            let folder = folder.clone();
            let given = given.clone();
            spawn_blocking(move || running_with(&folder, &given))
        };
        let Address { url, token, .. } =
            progress::during("starting the local bridge", joining).await??;
        let watching = tokio::spawn(watch(folder.clone(), given));
        Ok(Self { url, token, folder, _claim: claim, watching })
    }

    /// Its URL as it is now: a bridge that was started again may have found its port taken.
    pub fn latest_url(&self) -> String {
        Address::read(&self.folder).ok().flatten().map_or_else(|| self.url.clone(), |it| it.url)
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.watching.abort();
    }
}

/// Starts a bridge that has died again, with the settings that it had or else with `given`.
async fn watch(folder: PathBuf, given: Variables) {
    let mut failing = false;
    loop {
        tokio::time::sleep(CHECK_INTERVAL).await;
        let folder = folder.clone();
        let given = given.clone();
        let revived = spawn_blocking(move || {
            let (_starting, known, serving) = look(&folder)?;
            if !locks::is_held(&serving) {
                let settings = known.as_ref().map(|known| known.settings.clone());
                start(&folder, known, settings.unwrap_or_else(|| given.settings()), &given)?;
            }
            anyhow::Ok(())
        });
        let error = revived.await.ok().and_then(Result::err);
        if let Some(error) = error.as_ref().filter(|_| !failing) {
            print::warning(format!("{error:#}; trying again"));
        }
        failing = error.is_some();
    }
}

/// Takes the right to start a bridge, and gives it with the last address and the bridge's lock.
fn look(folder: &Path) -> Result<(File, Option<Address>, File)> {
    let starting = locks::open(folder, locks::STARTING)?;
    starting.lock()?;
    Ok((starting, Address::read(folder)?, locks::open(folder, locks::SERVING)?))
}

/// The address of a bridge that has the `given` settings. One that runs with others, or that an
/// earlier release started, is replaced. It keeps the settings that were not given, and its
/// sandboxes and their commands go on.
fn running_with(folder: &Path, given: &Variables) -> Result<Address> {
    let (_starting, known, serving) = look(folder)?;
    if !locks::is_held(&serving) {
        let earlier = known.as_ref().map(|known| known.settings.clone()).unwrap_or_default();
        return start(
            folder,
            known,
            variables::lasting(earlier).into_iter().chain(given.settings()).collect(),
            given,
        );
    }
    let known = known.ok_or_else(|| {
        let message = format!("a bridge serves {}, and its address is lost", folder.display());
        refusal(message, STOP_BY_HAND)
    })?;
    let mut settings = variables::passed_on(known.settings.clone());
    settings.extend(given.settings());
    if known.format == address::FORMAT && known.settings == settings {
        return Ok(known);
    }
    stop(folder, &serving)?;
    start(folder, Some(known), settings, given)
}

fn stop(folder: &Path, serving: &File) -> Result<()> {
    let stopping = locks::open(folder, locks::STOPPING)?;
    let began = Instant::now();
    stopping.lock()?;
    while locks::is_held(serving) {
        if began.elapsed() > STOP_LIMIT {
            return Err(refusal(
                "the background bridge did not make way for a new one",
                STOP_BY_HAND,
            ));
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}

fn start(
    folder: &Path,
    known: Option<Address>,
    settings: Settings,
    given: &Variables,
) -> Result<Address> {
    // The same address again lets a command that was under way reattach.
    let token = known.as_ref().map_or_else(random::token, |known| Ok(known.token.clone()))?;
    let same = known.as_ref().and_then(|known| known.url.strip_prefix("http://")?.parse().ok());
    let listen = TcpListener::bind(same.unwrap_or(ANY_PORT))
        .or_else(|_| TcpListener::bind(ANY_PORT))?
        .local_addr()?;
    let url = format!("http://{listen}");
    let address = Address { format: address::FORMAT, url, token, settings };
    // Written first: a bridge must never serve at an address that nobody can learn.
    address
        .write(folder)
        .or_else(|error| if same == Some(listen) { Ok(()) } else { Err(error) })?;
    // Settings that a bridge refuses must not be those that it is next started with.
    spawn(folder, &listen.to_string(), &address, given).inspect_err(|_| {
        let unset = || Address { settings: Settings::new(), ..address.clone() };
        _ = known.unwrap_or_else(unset).write(folder);
    })?;
    Ok(address)
}

fn spawn(folder: &Path, listen: &str, address: &Address, given: &Variables) -> Result<()> {
    let (output, their_output) = io::pipe()?;
    let program = process::program()?;
    let mut child = Command::new(&program)
        .args(["bridge", "--background", "--listen", listen, "--state-dir"])
        .arg(folder)
        .env_clear()
        .envs(given.session())
        .envs(address.settings.iter().filter(|(_, value)| !value.is_empty()))
        .env(TOKEN_VARIABLE, &address.token)
        .current_dir("/")
        .stdin(Stdio::null())
        .stdout(their_output.try_clone()?)
        .stderr(their_output)
        .spawn()
        .with_context(|| format!("the local bridge, {}, can't be started", program.display()))?;
    std::thread::spawn(move || child.wait());
    let mut said = Vec::<String>::new();
    for line in BufReader::new(output).lines().map_while(Result::ok) {
        if line.starts_with(LISTENING) {
            let remarks = said.iter().filter_map(|line| line.split_once(": "));
            remarks.for_each(|(label, text)| print::remark(label, text));
            return Ok(());
        }
        said.push(line);
    }
    let cause = said.split(String::is_empty).next().unwrap_or_default().join("\n");
    bail!("the local bridge did not start: {}", cause.trim_start_matches("error: "))
}
