//! Which bridge a subcommand talks to: the config's, or one on this machine.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use host_harness::{Assessment, Config, Environment, LeaseRequest, Scope, can_write_in, random};

use super::global::Global;
use super::local::background::client::Client;
use super::local::start;
use super::{config_file, print};

/// The environment id of leases that a person acquires.
pub const ENVIRONMENT: &str = "host-harness";

pub struct Target {
    pub environment: Environment,
    /// With its bridge's address and token.
    pub config: Config,
    /// Whether the bridge is one that the command line starts on this machine.
    pub is_local: bool,
    /// Keeps the background bridge running for as long as this exists.
    _claim: Option<Client>,
}

impl Target {
    /// The [`lasting`](Self::lasting) one of `--config`.
    pub async fn open(global: &Global) -> Result<Self> {
        Self::lasting(global, config_file::of(global)?).await
    }

    /// For a subcommand that deals with leases which outlast it.
    pub async fn lasting(global: &Global, config: Config) -> Result<Self> {
        let state = global.state_folder().ok();
        if !config.is_local() {
            return Self::new(global, config, state).await;
        }
        let client = Client::join(global).await?;
        let config = config.on_local_bridge(&client.url, &client.token);
        Ok(Self { is_local: true, _claim: Some(client), ..Self::new(global, config, state).await? })
    }

    /// Runs `work`, which has the local bridge to itself, in its own process.
    pub async fn one_off<T>(
        global: &Global,
        config: Config,
        work: impl AsyncFnOnce(Target) -> Result<T>,
    ) -> Result<T> {
        let work_in = async |state: PathBuf| {
            if !config.is_local() {
                return work(Self::new(global, config, Some(state)).await?).await;
            }
            let token = random::token()?;
            let bridge = start::private(global, &state, &token).await?;
            let target =
                Self::new(global, config.on_local_bridge(&bridge.url(), &token), Some(state));
            let result = async { work(Self { is_local: true, ..target.await? }).await }.await;
            bridge.shutdown().await;
            result
        };
        if let Some(state) = global.state_folder().ok().filter(|state| can_write_in(state)) {
            return work_in(state).await;
        }
        let spare = tempfile::Builder::new().prefix("host-harness-").tempdir();
        let spare = spare.context("no temporary folder could be made")?;
        let result = work_in(spare.path().into()).await;
        if print::has_named_kept_work() {
            let folder = spare.keep();
            print::remark("  hint", format!("add `--state-dir {}` to that", folder.display()));
        }
        result
    }

    async fn new(global: &Global, config: Config, state: Option<PathBuf>) -> Result<Self> {
        let provider = global.provider()?;
        let (normalized, warnings) = provider.normalize(&config.text()).await?;
        warnings.iter().for_each(|warning| print::warning(&warning.message));
        let company_id = global.company.clone();
        let scope = Scope { company_id, environment_id: ENVIRONMENT.into(), ..Scope::default() };
        let environment = Environment::new(&provider, &normalized, scope)
            .observed_by(Arc::new(print::Log))
            .for_a_person();
        let environment = state.into_iter().fold(environment, Environment::with_state_folder);
        Ok(Self { environment, config, is_local: false, _claim: None })
    }

    pub fn longest_command_ms(&self) -> u64 {
        self.config.longest_command_ms(&self.environment)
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
