//! Pauses a sandbox, so that a copy of its files is of one instant.
//!
//! A process of its own does that, which a bridge runs as `--pause FOLDER`. It writes a line once
//! the sandbox is still, and lets the sandbox go on when its stdin ends. So a bridge that is killed
//! leaves nothing paused.

mod processes;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use bollard::errors::Error;
use tokio::signal::unix::{SignalKind, signal};

use self::processes::Stopped;
use super::docker::engine::{Engine, explain};
use super::expiry::ExpiryFile;
use super::plan::Plan;
use crate::disk::{aside, if_found};

/// The program and leading arguments that call `runner_main`.
#[derive(Clone)]
pub struct Pauser {
    pub program: PathBuf,
    pub leading: Vec<OsString>,
}

impl Pauser {
    /// Does `work` while the folder's sandbox, if one runs, is paused.
    pub async fn during<T>(&self, folder: &Path, work: impl Future<Output = T>) -> io::Result<T> {
        let expiry = if_found(ExpiryFile::open(folder))?;
        if expiry.map_or(Ok(None), |it| it.keeper())?.is_none() {
            return Ok(work.await);
        }
        let mut command = Command::new(&self.program);
        command.args(&self.leading).arg("--pause").arg(folder).current_dir("/").env_clear();
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let (child, is_paused) = aside(move || until_paused(command.spawn()?)).await?;
        let done = if is_paused { Some(work.await) } else { None };
        let ended = aside(move || child.wait_with_output()).await?;
        done.filter(|_| ended.status.success()).ok_or_else(|| {
            let said = String::from_utf8_lossy(&ended.stderr);
            let cause = said.trim().strip_prefix("error: ").unwrap_or("its pauser was killed");
            io::Error::other(format!("it could not be paused for the copy: {cause}"))
        })
    }
}

fn until_paused(mut child: Child) -> io::Result<(Child, bool)> {
    let is_paused = child.stdout.as_mut().is_some_and(|it| it.read_exact(&mut [0]).is_ok());
    Ok((child, is_paused))
}

/// The pauser's own side.
pub fn run(folder: &Path) -> io::Result<()> {
    // Whatever ends the bridge must not end this process too.
    let _ = rustix::process::setsid();
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let _ignored = signal(SignalKind::terminate())?;
        // The pauser of a bridge that was killed may have yet to finish.
        let turn = File::open(folder)?;
        turn.lock()?;
        let plan = Plan::read(folder)?;
        if let Some(container) = &plan.container {
            let engine = Engine::connect(&container.engine).await.map_err(io::Error::other)?;
            let paused = pause_container(&engine, &plan.name).await;
            return paused.map_err(|error| io::Error::other(explain(&error)));
        }
        let mut stopped = Stopped::default();
        stopped.stop_all(&ExpiryFile::open(folder)?, plan.isolated)?;
        hold();
        Ok(())
    })
}

async fn pause_container(engine: &Engine, name: &str) -> Result<(), Error> {
    let state = engine.api.inspect_container(name, None).await?.state.unwrap_or_default();
    // One that has stopped, or that someone else has paused, stays as it is.
    if state.running != Some(true) || state.paused == Some(true) {
        hold();
        return Ok(());
    }
    engine.api.pause_container(name).await?;
    hold();
    engine.patient().unpause_container(name).await
}

/// Tells the bridge that the sandbox is still, and waits until the bridge has finished or gone.
fn hold() {
    let _ = rustix::io::write(io::stdout(), b"\n");
    let _ = io::stdin().read_to_end(&mut Vec::new());
}
