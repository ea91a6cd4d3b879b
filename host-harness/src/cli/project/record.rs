//! What is remembered of a project's sandbox on one bridge. It is on this machine, since a sandbox
//! could forge whatever it held.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use host_harness::private_folder;
use serde::{Deserialize, Serialize};

use super::folder;
use crate::cli::progress;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Record {
    /// The id of its lease, which stays for the next one.
    pub lease: Option<String>,
    /// The name of a lease, and of its snapshot, that a move to a new sandbox may have left half made.
    pub unfinished: Option<String>,
    /// A digest of the variables that lead to its toolchains.
    pub tools: String,
    /// A digest of the options that it was made with.
    pub shape: String,
    /// The `image` and the `from` that `sandbox.toml` had then.
    pub origin: (Option<String>, Option<String>),
    /// The repository's stamp when git was last looked at.
    pub git: Option<String>,
    /// The digest of the set-up script and the lockfiles, when the script last succeeded.
    pub setup: Option<String>,
    /// The part of its allow-list that we put there; none if we have closed nothing.
    pub hosts: Option<Vec<String>>,
    /// What it goes on reaching once an agent, or `--allow-host`, has closed its network.
    pub lasting_hosts: Option<Vec<String>>,
    /// By the agent's program, each run whose end nobody has been shown.
    pub runs: BTreeMap<String, AgentRun>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct AgentRun {
    /// The id of its command.
    pub id: String,
    pub has_arguments: bool,
    /// The digest of our own options.
    pub options: Option<String>,
    /// The last step of the history before it began.
    pub step_before: Option<u64>,
    /// How often each host had been blocked by then.
    pub blocked_before: BTreeMap<String, u64>,
}

/// The record, which no other process changes while this exists.
pub struct Held {
    record: Record,
    saved: Record,
    file: PathBuf,
    _lock: File,
}

impl Held {
    pub async fn take(file: &Path) -> Result<Self> {
        let lock = file.parent().map_or(Ok(()), private_folder);
        let lock = lock.and_then(|()| File::create(file.with_extension("lock")));
        let lock = lock.with_context(|| format!("{} can't be locked", file.display()))?;
        let locking = tokio::task::spawn_blocking(move || lock.lock().map(|()| lock));
        let what = "waiting for another command to get the sandbox ready";
        let lock = progress::during(what, locking).await??;
        let record: Record = folder::load(file)?;
        Ok(Self { saved: record.clone(), record, file: file.into(), _lock: lock })
    }

    pub fn save(&mut self) -> Result<()> {
        if self.record != self.saved {
            folder::save(&self.file, &self.record)?;
            self.saved = self.record.clone();
        }
        Ok(())
    }
}

impl Deref for Held {
    type Target = Record;

    fn deref(&self) -> &Record {
        &self.record
    }
}

impl DerefMut for Held {
    fn deref_mut(&mut self) -> &mut Record {
        &mut self.record
    }
}
