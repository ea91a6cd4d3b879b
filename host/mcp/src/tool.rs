//! What a tool is, and what one call of it has to work with.

use std::sync::Arc;

use anyhow::Result;
use host_sandbox::Command;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use crate::jobs::{Job, Jobs};
use crate::sandboxes::{Sandboxes, Served};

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

    fn call(self, call: &Call) -> impl Future<Output = Result<String>> + Send;
}

pub struct Call {
    pub sandboxes: Arc<Sandboxes>,
    pub jobs: Arc<Jobs>,
    /// The command that the call waits for, whose output is its progress.
    pub awaited: watch::Sender<Option<Arc<Job>>>,
}

impl Call {
    pub async fn sandbox(&self, name: &Option<String>) -> Result<Arc<Served>> {
        self.sandboxes.get(name.as_deref()).await
    }

    /// Runs a command to its end. It is cancelled if the call is.
    pub async fn finish(
        &self,
        sandbox: &Option<String>,
        command: Command,
        stdin: String,
    ) -> Result<Arc<Job>> {
        let job = self.jobs.start(self.sandbox(sandbox).await?, command, stdin)?;
        self.awaited.send_replace(Some(job.clone()));
        job.until(|progress| progress.ending.is_some()).await;
        Ok(job)
    }
}
