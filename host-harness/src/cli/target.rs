//! Which bridge a subcommand talks to: the config's, or one on this machine.

use std::sync::Arc;

use anyhow::{Context, Result};
use bridge_local::{Bridge, Lifetime};
use host_harness::{Environment, Provider, Scope};
use serde_json::{Map, Value};
use tempfile::TempDir;

use super::config_file::{Config, TOKEN_KEY, URL_KEY};
use super::global::Global;
use super::local::background::client::Client;
use super::local::start::{ANY_PORT, own_sandboxes, start};
use super::{print, random};

/// The environment id of leases that a person acquires.
pub const ENVIRONMENT: &str = "host-harness";

/// Whether a subcommand deals with leases that outlast it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Leases {
    /// It has the local bridge to itself, in its own process.
    OneOff,
    Lasting,
}

pub struct Target {
    pub provider: Provider,
    /// Validated and normalised.
    pub config: Value,
    /// Whether a config file itself sets `timeoutMs`.
    pub sets_timeout: bool,
    /// Whether the bridge is one that the command line starts on this machine.
    pub is_local: bool,
}

enum Local {
    Private(Bridge, TempDir),
    Background(Client),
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
        let provider = global.provider()?;
        let (text, local) = match (config, leases) {
            (Config::Remote(text), _) => (text, None),
            (Config::Local(keys), Leases::OneOff) => {
                let folder = tempfile::Builder::new()
                    .prefix("host-harness-")
                    .tempdir()
                    .context("no temporary folder could be made")?;
                let token = random::token()?;
                let (limits, sandboxes) = (Default::default(), own_sandboxes(global));
                let bridge = start(
                    global,
                    ANY_PORT,
                    folder.path(),
                    &token,
                    Lifetime::Process,
                    limits,
                    sandboxes,
                )
                .await?;
                (local_config(keys, &bridge.url(), &token), Some(Local::Private(bridge, folder)))
            }
            (Config::Local(keys), Leases::Lasting) => {
                let client = Client::join(global).await?;
                (local_config(keys, &client.url, &client.token), Some(Local::Background(client)))
            }
        };
        let result = async {
            let (config, warnings) = provider.normalize(&text).await?;
            warnings.iter().for_each(|warning| print::remark("warning", &warning.message));
            let sets_timeout = serde_json::from_str::<Value>(&text)
                .is_ok_and(|given| !given["timeoutMs"].is_null());
            work(Self { provider, config, sets_timeout, is_local: local.is_some() }).await
        }
        .await;
        match local {
            Some(Local::Private(bridge, _folder)) => bridge.shutdown().await,
            Some(Local::Background(client)) => drop(client),
            None => {}
        }
        result
    }

    pub fn environment(&self) -> Environment {
        self.environment_named(ENVIRONMENT)
    }

    pub fn environment_named(&self, id: &str) -> Environment {
        let scope = Scope { environment_id: id.into(), ..Scope::default() };
        Environment::new(&self.provider, &self.config, scope)
            .observed_by(Arc::new(print::Log))
            .with_slow_reader()
    }
}

fn local_config(mut keys: Map<String, Value>, url: &str, token: &str) -> String {
    keys.insert(URL_KEY.into(), url.into());
    keys.insert(TOKEN_KEY.into(), token.into());
    // A local sandbox bills nothing, so it may wait a day for its owner to come back.
    keys.entry("sleepAfter").or_insert("24h".into());
    Value::Object(keys).to_string()
}
