//! The provider "This machine", whose config names no bridge: the worker supplies one.

use bridge_wire::protocol::THIS_MACHINE;
use host_sandbox::{Config, Error, ErrorKind, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::local_bridges::BridgeAddress;
use crate::rpc::Request;
use crate::shapes;
use crate::state::Worker;

const CLOUDFLARE: &str = "cloudflare";
/// Validation makes no request, so these lead nowhere.
const STAND_IN_URL: &str = "http://127.0.0.1";
const STAND_IN_TOKEN: &str = "a-stand-in-for-the-token-of-the-local-bridge";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Driver {
    driver_key: Option<String>,
}

impl Request {
    pub fn is_for_this_machine(&self) -> bool {
        self.params::<Driver>().is_ok_and(|it| it.driver_key.as_deref() == Some(THIS_MACHINE))
    }

    /// A result whose metadata names the provider that was asked, as the host demands.
    pub fn naming_provider(&self, mut result: Value) -> Value {
        let provider = if self.is_for_this_machine() { THIS_MACHINE } else { CLOUDFLARE };
        if let Some(metadata) = result["metadata"].as_object_mut() {
            metadata.insert("provider".into(), provider.into());
        }
        result
    }
}

impl Worker {
    pub async fn validate_for_this_machine(&self, config: Value) -> Result<Value> {
        let config = match checked(config) {
            Ok(config) => config.on_local_bridge(STAND_IN_URL, STAND_IN_TOKEN),
            Err(error) => {
                return Ok(json!({ "ok": false, "errors": [error.to_string()], "warnings": [] }));
            }
        };
        let mut result = shapes::validation(&self.provider.validate_config(&config.text()).await?);
        if let Some(normalized) = result.get_mut("normalizedConfig") {
            *normalized = Config::from(normalized.take()).without_bridge().into();
        }
        Ok(result)
    }

    /// The config, with the address and the token of the company's bridge, and that bridge's state folder.
    pub async fn on_this_machine(
        &self,
        config: Value,
        company: Option<&str>,
    ) -> Result<(Value, String)> {
        let config = checked(config)?;
        let BridgeAddress { url, token, state_folder } = self.bridges.of(company).await?;
        Ok((config.on_local_bridge(&url, &token).into(), state_folder))
    }
}

fn checked(config: Value) -> Result<Config> {
    if !cfg!(target_os = "linux") {
        let message = "the provider \"This machine\" needs Linux";
        return Err(Error::new(ErrorKind::Unsupported, "needs_linux", message)
            .with_hint("on this system, use the Cloudflare provider"));
    }
    let config = Config::from(config);
    match config.key_of_a_bridge() {
        None => Ok(config),
        Some(key) => {
            let message = format!("{key} is not for \"This machine\", which starts its own bridge");
            Err(Error::new(ErrorKind::InvalidConfig, "invalid_config", message)
                .with_hint("leave it out, or use the Cloudflare provider for a bridge of yours"))
        }
    }
}
