//! What a tool is, and what one call of it has to work with.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use anyhow::Result;
use bridge_runner::lock;
use host_sandbox::words::refusal;
use rmcp::model::ContentBlock;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use tokio::sync::{MutexGuard, watch};
use tokio::time::{Instant, timeout_at};

use crate::jobs::{Job, Jobs};
use crate::local_edits::LocalEdits;
use crate::sandboxes::{Sandboxes, Served};

/// How long a call waits for a sandbox or a command. Clients give up on one after 60 s or more.
const PATIENCE: Duration = Duration::from_secs(50);

/// What a client is told that a tool may do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    ReadOnly,
    /// It changes something, and loses nothing.
    Additive,
    Destructive,
}

/// A tool is its arguments. Their doc comments are what the agent reads.
pub trait Tool: DeserializeOwned + JsonSchema + Send + 'static {
    const NAME: &str;
    const EFFECT: Effect;
    /// Whether it also takes `sandbox`, which [`Call::sandbox`] goes by.
    const WORKS_IN_A_SANDBOX: bool = true;

    fn call(self, call: &Call) -> impl Future<Output = Result<String>> + Send;
}

pub struct Call {
    pub sandboxes: Arc<Sandboxes>,
    pub jobs: Arc<Jobs>,
    /// The name of the sandbox that it is for, unless that is the main one.
    pub named: OnceLock<String>,
    /// The command that the call waits for, whose output is its progress.
    pub awaited: watch::Sender<Option<Arc<Job>>>,
    began: Instant,
    /// Lines that go before its result, whether or not it fails.
    notes: Mutex<String>,
    attachments: Mutex<Vec<ContentBlock>>,
}

impl Call {
    pub fn new(sandboxes: Arc<Sandboxes>, jobs: Arc<Jobs>) -> Self {
        Self {
            sandboxes,
            jobs,
            named: OnceLock::new(),
            awaited: watch::Sender::default(),
            began: Instant::now(),
            notes: Mutex::default(),
            attachments: Mutex::default(),
        }
    }

    /// When a wait of this long must end, if the client is to get its answer in time.
    pub fn deadline(&self, seconds: Option<u64>) -> Instant {
        let wait = seconds.map_or(PATIENCE, Duration::from_secs).min(PATIENCE);
        (Instant::now() + wait).min(self.began + PATIENCE)
    }

    pub async fn sandbox(&self) -> Result<Arc<Served>> {
        let getting = self.sandboxes.get(self.named.get().map(String::as_str));
        timeout_at(self.deadline(None), getting).await.map_err(|_| {
            refusal("the sandbox is still starting, so nothing was done", "make this call again")
        })?
    }

    /// A turn at the sandbox's files. The result mentions what they lack of the user's changes.
    pub async fn files_as_they_are<'a>(&self, sandbox: &'a Served) -> MutexGuard<'a, LocalEdits> {
        let mut edits = sandbox.local_edits.lock().await;
        if let Some(folder) = &self.sandboxes.bounds.folder {
            self.note(edits.mention(sandbox, folder).await);
        }
        edits
    }

    /// The same, after those changes have been synced, if that is safe.
    pub async fn files_up_to_date<'a>(&self, sandbox: &'a Served) -> MutexGuard<'a, LocalEdits> {
        let mut edits = sandbox.local_edits.lock().await;
        if let Some(folder) = &self.sandboxes.bounds.folder {
            let is_busy = !self.jobs.running_in(sandbox.id()).is_empty();
            self.note(edits.catch_up(sandbox, folder, is_busy).await);
        }
        edits
    }

    fn note(&self, line: Option<String>) {
        lock(&self.notes).extend(line.map(|line| format!("[{line}]\n")));
    }

    pub fn attach(&self, block: ContentBlock) {
        lock(&self.attachments).push(block);
    }

    /// The whole of its result, around the tool's own text.
    pub fn content(&self, text: &str) -> Vec<ContentBlock> {
        let mut content = vec![ContentBlock::text(format!("{}{text}", lock(&self.notes)))];
        content.append(&mut lock(&self.attachments));
        content
    }
}
