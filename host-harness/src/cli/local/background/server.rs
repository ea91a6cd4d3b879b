//! The background bridge's own side: leaving its starter behind, and knowing when to exit.

use std::fs::File;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use bridge_local::Bridge;
use rustix::fs::Mode;
use rustix::process::{self, Resource, Rlimit};
use tokio::time::sleep;

use super::locks;
use crate::cli::local::log;

const CHECK_INTERVAL: Duration = Duration::from_millis(250);

/// `serving` is let go first, so a client that was waiting for `clients` finds no bridge.
pub struct Server {
    _serving: File,
    clients: File,
    /// These two are missing where a full disk has no room even for an empty file.
    stopping: Option<File>,
    log: Option<File>,
}

impl Server {
    pub fn begin(folder: &Path) -> Result<Self> {
        disinherit();
        let serving = locks::open(folder, locks::SERVING)?;
        serving.lock()?;
        Ok(Self {
            _serving: serving,
            clients: locks::open(folder, locks::CLIENTS)?,
            stopping: locks::open(folder, locks::STOPPING).ok(),
            log: log::to_file(&folder.join("background.log")).ok(),
        })
    }

    /// Returns when a client asks it to, or once the bridge has no sandbox, preview or client. In that
    /// case it keeps new clients waiting.
    pub async fn serve(&self, bridge: &Bridge) {
        // The starter has stopped reading, and a panic's message should not be lost.
        self.log.as_ref().inspect(|log| _ = rustix::stdio::dup2_stderr(log));
        let unused = async {
            bridge.finished().await;
            while self.clients.try_lock().is_err() {
                bridge.finished().await;
            }
        };
        let asked = async {
            while !self.stopping.as_ref().is_some_and(locks::is_held) {
                sleep(CHECK_INTERVAL).await;
            }
        };
        tokio::select! {
            () = unused => {}
            () = asked => {}
        }
    }
}

/// Undoes what the starter's shell passed on, as far as a process may.
fn disinherit() {
    // In a session of its own, closing the terminal that started it doesn't end it.
    _ = process::setsid();
    process::umask(Mode::WGRP | Mode::WOTH);
    _ = process::setpriority_process(None, 0);
    for resource in [Resource::Cpu, Resource::Fsize, Resource::Data, Resource::As] {
        let maximum = process::getrlimit(resource).maximum;
        _ = process::setrlimit(resource, Rlimit { current: maximum, maximum });
    }
}
