//! What a machine must remember and no record may hold.

use std::collections::BTreeMap;

use bridge_wire::egress::Secret;
use bridge_wire::ids::LeaseId;
use bridge_wire::lease::Acquire;
use serde::{Deserialize, Serialize};
use serde_json::Value;

const VERSION: u32 = 2;
/// How many values of protected variables are kept, besides those of the spec's own variables.
const KEPT_SECRETS: usize = 64;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Vault {
    /// The spec's variables, for a wake or a fork.
    pub env: BTreeMap<String, String>,
    /// Oldest first.
    pub secrets: Vec<Secret>,
    /// Each preview's URL, by its address.
    pub urls: BTreeMap<LeaseId, String>,
    /// The acquire whose set-up script a snapshot is being made of.
    pub setup: Option<Box<Acquire>>,
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u32,
    vault: T,
}

impl Vault {
    pub fn encode(&self) -> Option<String> {
        let stored = Stored { version: VERSION, vault: self };
        (*self != Self::default()).then(|| serde_json::json!(stored).to_string())
    }

    /// One that can't be read counts as empty: the lease's files matter more than its variables.
    pub fn decode(stored: Option<&str>) -> Self {
        let read = |text| {
            let Stored { version, mut vault } = serde_json::from_str(text).ok()?;
            if version == 1 {
                migrate_v1(&mut vault);
            }
            serde_json::from_value(vault).ok()
        };
        stored.and_then(read).unwrap_or_default()
    }

    /// Says whether any was new.
    pub fn add_secrets(&mut self, secrets: &[Secret]) -> bool {
        let before = self.secrets.len();
        for secret in secrets {
            if !self.secrets.contains(secret) {
                self.secrets.push(secret.clone());
            }
        }
        let any_is_new = self.secrets.len() > before;
        let surplus = self.secrets.len().saturating_sub(KEPT_SECRETS);
        let may_go = |secret: &mut Secret| self.env.get(&secret.name) != Some(&secret.placeholder);
        self.secrets.extract_if(.., may_go).take(surplus).for_each(drop);
        any_is_new
    }
}

/// In version 1, the acquire of a set-up script has two fields beside its spec that are now in it.
fn migrate_v1(vault: &mut Value) {
    let Some(Value::Object(acquire)) = vault.get_mut("setup") else { return };
    let moved: Vec<_> =
        ["instanceType", "secrets"].iter().filter_map(|key| acquire.remove_entry(*key)).collect();
    if let Some(Value::Object(spec)) = acquire.get_mut("spec") {
        spec.extend(moved);
    }
}

#[cfg(test)]
mod tests {
    use bridge_wire::spec::Network;

    use super::*;

    const VERSION_1: &str = r#"{"version":1,"vault":{"env":{},"secrets":[],"urls":{},"setup":{
        "generation":"000102030405060708090a0b0c0d0e0f","owner":{},"cwd":"/w","reusable":true,
        "held":true,"keepAlive":false,"sleepAfterMs":1,"expiresAt":null,"instanceType":"lite",
        "internet":false,"spec":{"network":"none","setupScript":"make"},"name":null,
        "spareHolders":true,"sleeps":true,"forkOf":null,"previews":[],"budgetNanoUsd":7,
        "secrets":[{"name":"KEY","placeholder":"stand-in","value":"hunter2"}]}}}"#;

    #[test]
    fn a_set_up_script_that_was_under_way_in_version_1_keeps_all_its_settings() {
        let vault = Vault::decode(Some(VERSION_1));
        let Acquire { spec, keeping, .. } = *vault.setup.clone().unwrap();
        assert_eq!(spec.instance_type.as_deref(), Some("lite"));
        assert_eq!(spec.network, Some(Network::None));
        assert_eq!(spec.secrets[0].value, "hunter2");
        assert_eq!(keeping.budget_nano_usd, Some(7));
        assert_eq!(Vault::decode(vault.encode().as_deref()), vault);
    }
}
