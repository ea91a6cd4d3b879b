//! What a machine must remember and no record may hold.

use std::collections::BTreeMap;

use bridge_wire::egress::Secret;
use bridge_wire::ids::LeaseId;
use bridge_wire::lease::Acquire;
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;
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
        let read = stored.and_then(|text| serde_json::from_str::<Stored<Self>>(text).ok());
        read.map(|stored| stored.vault).unwrap_or_default()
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
        let mut surplus = self.secrets.len().saturating_sub(KEPT_SECRETS);
        self.secrets.retain(|secret| {
            let goes = surplus > 0 && self.env.get(&secret.name) != Some(&secret.placeholder);
            surplus -= usize::from(goes);
            !goes
        });
        any_is_new
    }
}
