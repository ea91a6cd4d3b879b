//! What a real host does around the plugin: keeps secrets, saves configs and reads the log.

use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::Value;

use crate::bindings::Severity;
use crate::environment::{Environment, Scope};
use crate::error::{Error, ErrorKind, Result};
use crate::observer::Observer;
use crate::provider::Provider;
use crate::records::word;

/// Clones share their secrets, log and transcript.
#[derive(Clone)]
pub struct FakeHost {
    provider: Provider,
    memory: Arc<Memory>,
}

#[derive(Default)]
struct Memory(Mutex<Records>);

#[derive(Default)]
struct Records {
    secrets: HashMap<String, String>,
    /// The config keys that the manifest marks as secret, once `save` has read it.
    secret_keys: Vec<String>,
    logs: Vec<String>,
    transcript: Vec<String>,
}

impl Memory {
    fn records(&self) -> MutexGuard<'_, Records> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Observer for Memory {
    fn log(&self, severity: Severity, message: &str) {
        let mut records = self.records();
        records.transcript.push(format!("log {}: {message}", word(severity)));
        records.logs.push(message.into());
    }

    fn called(&self, function: &str, arguments: &dyn Debug, result: &dyn Debug) {
        self.records()
            .transcript
            .push(format!("{} {arguments:?} -> {result:?}", function.replace('_', "-")));
    }
}

impl FakeHost {
    pub fn new(provider: Provider) -> Self {
        Self { provider, memory: Arc::default() }
    }

    pub fn provider(&self) -> &Provider {
        &self.provider
    }

    /// Stores a secret, and gives the UUID that refers to it.
    pub fn store_secret(&self, value: &str) -> String {
        let mut records = self.memory.records();
        let id = format!("00000000-0000-4000-8000-{:012x}", records.secrets.len() + 1);
        records.secrets.insert(id.clone(), value.into());
        id
    }

    /// Validates a config, and gives what a host would save: the normalised config, with each
    /// pasted secret stored and replaced by its reference.
    pub async fn save(&self, config: &Value) -> Result<Value> {
        let mut saved = self.provider.normalize(&config.to_string()).await?.0;
        let keys = self.provider.secret_keys().await?;
        for key in &keys {
            if let Some(pasted) = saved[key].as_str().filter(|text| !is_uuid(text)) {
                saved[key] = self.store_secret(pasted).into();
            }
        }
        self.memory.records().secret_keys = keys;
        Ok(saved)
    }

    /// The environment for a config that `save` gave, with its references resolved.
    pub fn environment(&self, id: &str, saved: &Value) -> Result<Environment> {
        let mut config = saved.clone();
        let records = self.memory.records();
        for key in &records.secret_keys {
            if let Some(reference) = saved[key].as_str().filter(|text| is_uuid(text)) {
                let missing = || {
                    Error::new(
                        ErrorKind::InvalidConfig,
                        "unknown_secret",
                        format!("{key} refers to a secret that is not stored"),
                    )
                };
                config[key] = records.secrets.get(reference).ok_or_else(missing)?.as_str().into();
            }
        }
        let scope = Scope {
            company_id: Some("fake-host".into()),
            environment_id: id.into(),
            ..Scope::default()
        };
        Ok(Environment::new(&self.provider, &config, scope).observed_by(self.memory.clone()))
    }

    /// What the plugin has logged.
    pub fn logs(&self) -> Vec<String> {
        self.memory.records().logs.clone()
    }

    /// A line for each call that has returned, and for each line of the log.
    pub fn transcript(&self) -> Vec<String> {
        self.memory.records().transcript.clone()
    }
}

/// The host takes any text of this shape for a secret's id.
fn is_uuid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && text.chars().all(|c| c == '-' || c.is_ascii_hexdigit())
}
