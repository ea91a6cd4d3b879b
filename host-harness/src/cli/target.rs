//! Which bridge a subcommand talks to: the config's, or one on this machine.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use host_harness::{Assessment, Config, Environment, LeaseRequest, Provider, Scope, can_write_in};
use serde_json::Value;

use super::global::Global;
use super::local::background::client::Client;
use super::local::private::Private;
use super::{config_file, print};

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
    /// With its bridge's address and token.
    pub config: Config,
    /// Whether the bridge is one that the command line starts on this machine.
    pub is_local: bool,
    normalized: Value,
    company: Option<String>,
    state: Option<PathBuf>,
}

impl Target {
    /// Runs `work`, and afterwards ends whatever was started for it.
    pub async fn with<T>(
        global: &Global,
        leases: Leases,
        work: impl AsyncFnOnce(Target) -> Result<T>,
    ) -> Result<T> {
        Self::with_config(global, config_file::of(global)?, leases, work).await
    }

    /// The same, for a config that has been read already.
    pub async fn with_config<T>(
        global: &Global,
        config: Config,
        leases: Leases,
        work: impl AsyncFnOnce(Target) -> Result<T>,
    ) -> Result<T> {
        let state = global.state_folder().ok();
        if leases == Leases::Lasting || state.as_deref().is_some_and(can_write_in) {
            return Self::with_state(global, config, leases, state, work).await;
        }
        let spare = tempfile::Builder::new().prefix("host-harness-").tempdir();
        let spare = spare.context("no temporary folder could be made")?;
        let result =
            Self::with_state(global, config, leases, Some(spare.path().into()), work).await;
        if print::has_named_kept_work() {
            let folder = spare.keep();
            print::remark("  hint", format!("add `--state-dir {}` to that", folder.display()));
        }
        result
    }

    async fn with_state<T>(
        global: &Global,
        config: Config,
        leases: Leases,
        state: Option<PathBuf>,
        work: impl AsyncFnOnce(Target) -> Result<T>,
    ) -> Result<T> {
        let provider = global.provider()?;
        let is_local = config.is_local();
        let run = async |config: Config| {
            let (normalized, warnings) = provider.normalize(&config.text()).await?;
            warnings.iter().for_each(|warning| print::remark("warning", &warning.message));
            let company = global.company.clone();
            work(Self { provider, config, is_local, normalized, company, state: state.clone() })
                .await
        };
        match &state {
            _ if !is_local => run(config).await,
            Some(state) if leases == Leases::OneOff => {
                let bridge = Private::start(global, state).await?;
                let result = run(config.on_local_bridge(&bridge.url(), bridge.token())).await;
                bridge.close().await;
                result
            }
            _ => {
                let client = Client::join(global).await?;
                run(config.on_local_bridge(&client.url, &client.token)).await
            }
        }
    }

    pub fn environment(&self) -> Environment {
        self.environment_named(ENVIRONMENT)
    }

    pub fn environment_named(&self, id: &str) -> Environment {
        let scope =
            Scope { company_id: self.company.clone(), environment_id: id.into(), issue_id: None };
        let environment = Environment::new(&self.provider, &self.normalized, scope)
            .observed_by(Arc::new(print::Log))
            .for_a_person();
        self.state.iter().fold(environment, Environment::with_state_folder)
    }

    pub fn longest_command_ms(&self) -> u64 {
        self.config.longest_command_ms(&self.environment())
    }
}

/// What a request comes to, before any bridge is started. None if the config or the request is
/// wrong, which is said once there is a [`Target`].
pub async fn assess_early(
    global: &Global,
    config: &Config,
    request: &LeaseRequest,
) -> Result<Option<Assessment>> {
    let config = match config.is_local() {
        true => config.clone().on_local_bridge("http://127.0.0.1", "none-yet"),
        false => config.clone(),
    };
    let Ok(config) = serde_json::from_str(&config.text()) else { return Ok(None) };
    Ok(Environment::new(&global.provider()?, &config, Scope::default()).assess(request).await.ok())
}
