//! The config values that say which files a sandbox starts with.

use bridge_wire::ids::{Generation, SnapshotName};
use bridge_wire::snapshot::MOST_SCRIPT_BYTES;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::values::refuse;

/// A snapshot's name, or its id, which is `NAME@KEY`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Value", into = "String")]
#[schemars(with = "String")]
pub struct Snapshot {
    pub name: SnapshotName,
    /// With it, no later snapshot of that name will do.
    pub key: Option<Generation>,
}

impl From<Snapshot> for String {
    fn from(Snapshot { name, key }: Snapshot) -> Self {
        key.map_or(name.to_string(), |key| format!("{name}@{key}"))
    }
}

impl TryFrom<Value> for Snapshot {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let wanted = "a snapshot's name, of 1 to 63 letters, digits, `.`, `-` or `_`";
        let read = |text: &str| match text.split_once('@') {
            Some((name, key)) => {
                Some(Self { name: name.parse().ok()?, key: Some(key.parse().ok()?) })
            }
            None => Some(Self { name: text.parse().ok()?, key: None }),
        };
        value.as_str().and_then(read).ok_or_else(|| refuse(wanted, &value))
    }
}

/// A shell script, with the line ends that a shell reads.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(extend("format" = "textarea"))]
pub struct Script(pub String);

impl TryFrom<Value> for Script {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, &'static str> {
        let text = value.as_str().ok_or("must be the text of a shell script, in quotes")?;
        let lines: Vec<_> = text.split('\n').map(|line| line.trim_end_matches('\r')).collect();
        match lines.join("\n") {
            script if script.contains('\0') => {
                Err("must not contain a NUL byte; if it came from a file, save that as UTF-8")
            }
            script if script.len() > MOST_SCRIPT_BYTES => {
                Err("must be at most 64 KiB; have it fetch a longer script and run that")
            }
            script => Ok(Self(script)),
        }
    }
}
