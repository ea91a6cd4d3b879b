//! The environment's config, from the file that `--config` names.

use std::path::Path;

use anyhow::Result;
use host_harness::{Config, RepeatedKey};

use super::global::Global;
use super::print::{self, refusal};
use super::text_file;

pub const TOKEN_VARIABLE: &str = "BRIDGE_AUTH_TOKEN";

/// An empty one if there is no `--config`.
pub fn of(global: &Global) -> Result<Config> {
    let Some(path) = &global.config else { return Ok(Config::default()) };
    let config = read(path)?;
    if config.is_local() && config.token().is_some() {
        let local = "so it means the bridge on this machine";
        let warning =
            format!("{} has a bridgeAuthToken but no bridgeBaseUrl, {local}", path.display());
        print::warning(warning);
    }
    Ok(with_token(config))
}

pub fn read(path: &Path) -> Result<Config> {
    Config::parse(&text_file::read(path, "config")?).map_err(|RepeatedKey(key)| {
        refusal(format!("{key} is given twice in {}", path.display()), "keep the one that you mean")
    })
}

/// If it has no token, the environment's is added.
pub fn with_token(config: Config) -> Config {
    config.or_token(std::env::var(TOKEN_VARIABLE).ok())
}
