//! What a tool is, and what one call of it has to work with.

use std::sync::{Arc, OnceLock};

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
}

impl Call {
    pub async fn sandbox(&self) -> Result<Arc<Served>> {
        self.sandboxes.get(self.named.get().map(String::as_str)).await
    }

    /// Runs a command to its end. It is cancelled if the call is.
    pub async fn finish(&self, command: Command, stdin: String) -> Result<Arc<Job>> {
        let job = self.jobs.start(self.sandbox().await?, command, stdin)?;
        self.awaited.send_replace(Some(job.clone()));
        job.until(|progress| progress.ending.is_some()).await;
        Ok(job)
    }
}
