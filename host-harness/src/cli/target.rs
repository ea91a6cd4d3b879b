//! Which bridge a subcommand talks to: the config's, or one on this machine.

use std::sync::Arc;

use anyhow::{Context, Result};
use bridge_local::{Bridge, Lifetime};
use host_harness::{Environment, Provider, Scope};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::background::Background;
use super::{Global, bridge, config_file, print};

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
}

enum Local {
    Private(Bridge, TempDir),
    Background(Background),
}

impl Target {
    /// Runs `work`, and afterwards ends whatever was started for it.
    pub async fn with<T>(
        global: &Global,
        leases: Leases,
        work: impl AsyncFnOnce(Target) -> Result<T>,
    ) -> Result<T> {
        let provider = global.provider()?;
        let (text, local) = match (&global.config, leases) {
            (Some(path), _) => (config_file::read(path)?, None),
            (None, Leases::OneOff) => {
                let folder = tempfile::Builder::new()
                    .prefix("host-harness-")
                    .tempdir()
                    .context("no temporary folder could be made")?;
                let token = bridge::new_token()?;
                let bridge = bridge::start(
                    global,
                    bridge::ANY_PORT,
                    folder.path(),
                    &token,
                    Lifetime::Process,
                    Default::default(),
                )
                .await?;
                (local_config(&bridge.url(), &token), Some(Local::Private(bridge, folder)))
            }
            (None, Leases::Lasting) => {
                let background = Background::join(global).await?;
                (
                    local_config(&background.url, &background.token),
                    Some(Local::Background(background)),
                )
            }
        };
        let result = async {
            let (config, warnings) = provider.normalize(&text).await?;
            warnings.iter().for_each(|warning| print::remark("warning", &warning.message));
            let sets_timeout = serde_json::from_str::<Value>(&text)
                .is_ok_and(|given| !given["timeoutMs"].is_null());
            work(Self { provider, config, sets_timeout }).await
        }
        .await;
        match local {
            Some(Local::Private(bridge, _folder)) => bridge.shutdown().await,
            Some(Local::Background(background)) => drop(background),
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

/// A local sandbox bills nothing, so it may wait a day for its owner to come back.
fn local_config(url: &str, token: &str) -> String {
    json!({ "bridgeBaseUrl": url, "bridgeAuthToken": token, "sleepAfter": "24h" }).to_string()
}
