//! The config values that are one of a few words.

use bridge_wire::lease::Isolation;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::values::refuse;
use crate::wit::WhenIdle;

/// Declares a choice between fixed words, which the host's form shows as a drop-down.
macro_rules! choice {
    ($name:ident, [$($word:literal),+]) => {
        #[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
        #[serde(try_from = "Value")]
        #[schemars(extend("enum" = [$($word),+]))]
        pub struct $name(String);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<Value> for $name {
            type Error = String;

            fn try_from(value: Value) -> Result<Self, String> {
                choose(&[$($word),+], &value).map(Self)
            }
        }
    };
}

choice!(SessionStrategy, ["named", "default"]);
choice!(InstanceType, ["lite", "basic", "standard-1", "standard-2", "standard-3", "standard-4"]);
choice!(IsolationChoice, ["auto", "bubblewrap", "landlock", "none"]);
choice!(KeepSandbox, ["no", "sleep-after-2m", "sleep-after-1h", "sleep-after-24h"]);
choice!(LifecycleMode, ["inherit", "per_turn", "warm"]);

fn choose(words: &[&str], value: &Value) -> Result<String, String> {
    match value.as_str().map(str::to_ascii_lowercase) {
        Some(word) if words.contains(&word.as_str()) => Ok(word),
        _ => Err(refuse(&format!("one of {}", words.join(", ")), value)),
    }
}

impl IsolationChoice {
    /// None leaves it to the bridge.
    pub fn named(&self) -> Option<Isolation> {
        match self.as_str() {
            "bubblewrap" => Some(Isolation::Bubblewrap),
            "landlock" => Some(Isolation::Landlock),
            "none" => Some(Isolation::None),
            _ => None,
        }
    }
}

impl SessionStrategy {
    pub fn is_named(&self) -> bool {
        *self == Self::default()
    }
}

impl Default for SessionStrategy {
    fn default() -> Self {
        Self("named".into())
    }
}

impl TryFrom<Value> for WhenIdle {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let word = choose(&["end", "sleep"], &value)?;
        Ok(if word == "sleep" { Self::Sleep } else { Self::End })
    }
}
