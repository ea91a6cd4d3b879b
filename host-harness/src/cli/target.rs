//! Which bridge a subcommand talks to: the config's, or one on this machine.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use bridge_local::StartError;
use host_harness::{Details, Environment, Finding, Provider, Scope};
use serde_json::{Map, Value};
use tempfile::TempDir;

use super::config_file::{Config, TOKEN_KEY, URL_KEY};
use super::global::Global;
use super::local::background::client::Client;
use super::local::private::Private;
use super::print;
use super::shape::overlay::{self, Overlay, WHEN_IDLE};

/// The environment id of leases that a person acquires.
pub const ENVIRONMENT: &str = "host-harness";
/// How long a call may take that saves, copies or restores all of a sandbox's files.
pub const SLOW_CALL: Duration = Duration::from_secs(30 * 60);

/// Whether a subcommand deals with leases that outlast it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Leases {
    /// It has the local bridge to itself, in its own process.
    OneOff,
    Lasting,
}

#[derive(Clone)]
pub struct Target {
    pub provider: Provider,
    /// Validated and normalised.
    pub config: Value,
    /// Whether a config file itself sets `timeoutMs`.
    pub sets_timeout: bool,
    /// Whether the bridge is one that the command line starts on this machine.
    pub is_local: bool,
    company: Option<String>,
}

/// Keeps a [`Target`]'s bridge there, until it is closed.
pub struct Opened {
    /// About the config.
    pub warnings: Vec<Finding>,
    local: Option<Local>,
}

enum Local {
    Private(Private, Option<TempDir>),
    Background(Client),
}

impl Opened {
    /// Ends a private bridge, with its sandboxes.
    pub async fn close(self) {
        match self.local {
            Some(Local::Private(bridge, _folder)) => bridge.close().await,
            Some(Local::Background(client)) => drop(client),
            None => {}
        }
    }
}

impl Target {
    /// Runs `work`, and afterwards ends whatever was started for it.
    pub async fn with<T>(
        global: &Global,
        leases: Leases,
        work: impl AsyncFnOnce(Target) -> Result<T>,
    ) -> Result<T> {
        Self::with_config(global, Config::of(global)?, leases, work).await
    }

    /// The same, for a config that has been read already.
    pub async fn with_config<T>(
        global: &Global,
        config: Config,
        leases: Leases,
        work: impl AsyncFnOnce(Target) -> Result<T>,
    ) -> Result<T> {
        let (target, opened) = Self::open(global, config, leases).await?;
        opened.warnings.iter().for_each(|warning| print::remark("warning", &warning.message));
        let result = work(target).await;
        opened.close().await;
        result
    }

    /// Starts or joins the bridge, if it is a local one, and checks the config.
    pub async fn open(global: &Global, config: Config, leases: Leases) -> Result<(Self, Opened)> {
        let provider = global.provider()?;
        let (text, local) = match (config, leases) {
            (Config::Remote(text), _) => (text, None),
            (Config::Local(keys), Leases::OneOff) => {
                let (private, folder) = start_private(global).await?;
                let text = local_config(keys, &private.url(), private.token());
                (text, Some(Local::Private(private, folder)))
            }
            (Config::Local(keys), Leases::Lasting) => {
                let client = Client::join(global).await?;
                (local_config(keys, &client.url, &client.token), Some(Local::Background(client)))
            }
        };
        let (config, warnings) = match provider.normalize(&text).await {
            Ok(normalized) => normalized,
            Err(error) => {
                Opened { warnings: Vec::new(), local }.close().await;
                return Err(error.into());
            }
        };
        let sets_timeout =
            serde_json::from_str::<Value>(&text).is_ok_and(|given| !given["timeoutMs"].is_null());
        let (is_local, company) = (local.is_some(), global.company.clone());
        Ok((Self { provider, config, sets_timeout, is_local, company }, Opened { warnings, local }))
    }

    /// For a sandbox that is never reused. One that ends with this process must not sleep either,
    /// or it would be kept for days if the process were killed.
    pub fn for_command(mut self, leases: Leases) -> Self {
        if let Some(keys) = self.config.as_object_mut() {
            keys.remove("reuseLease");
            if leases == Leases::OneOff {
                keys.remove(WHEN_IDLE);
            }
        }
        self
    }

    /// For checks of a lease against the config, which must not trip on options that it was given.
    pub fn for_existing(&self, lease: Option<&Details>) -> Result<Self> {
        let config = lease.map(|lease| overlay::for_existing(&self.config, lease)).transpose()?;
        Ok(Self { config: config.unwrap_or_else(|| self.config.clone()), ..self.clone() })
    }

    /// The same bridge, with options laid over its config.
    pub async fn under(self, overlay: &Overlay) -> Result<Self> {
        let laid = overlay.over(&self.config)?;
        if laid == self.config {
            return Ok(self);
        }
        Ok(Self { config: self.provider.normalize(&laid.to_string()).await?.0, ..self })
    }

    pub fn environment(&self) -> Environment {
        self.environment_named(ENVIRONMENT)
    }

    pub fn environment_named(&self, id: &str) -> Environment {
        let scope =
            Scope { company_id: self.company.clone(), environment_id: id.into(), issue_id: None };
        Environment::new(&self.provider, &self.config, scope)
            .observed_by(Arc::new(print::Log))
            .with_slow_reader()
    }
}

/// It has a temporary folder only where the state folder can't be written.
async fn start_private(global: &Global) -> Result<(Private, Option<TempDir>)> {
    if let Ok(state) = global.state_folder() {
        match Private::start(global, &state).await {
            Err(error) if matches!(error.downcast_ref(), Some(StartError::Folder(..))) => {}
            started => return Ok((started?, None)),
        }
    }
    let folder =
        TempDir::with_prefix("host-harness-").context("no temporary folder could be made")?;
    Ok((Private::start(global, folder.path()).await?, Some(folder)))
}

fn local_config(mut keys: Map<String, Value>, url: &str, token: &str) -> String {
    keys.insert(URL_KEY.into(), url.into());
    keys.insert(TOKEN_KEY.into(), token.into());
    // A local sandbox bills nothing, so it may wait a day for its owner to come back.
    keys.entry("sleepAfter").or_insert("24h".into());
    Value::Object(keys).to_string()
}
