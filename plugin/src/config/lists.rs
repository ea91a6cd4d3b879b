//! The config values that are lists. Each is an array, or one text with commas, and is saved as an array.

use bridge_wire::egress::{self, Egress, HostPattern};
use bridge_wire::preview::{MOST_PREVIEWS, check_port};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::values::{refuse, trim};

/// All of a list's items as one text.
pub(super) fn joined(value: &Value, wanted: &str) -> Result<String, String> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    items.iter().try_fold(String::new(), |text, item| match item {
        // The form leaves a row that was added and not filled in.
        Value::Null => Ok(text),
        Value::String(item) => Ok(text + trim(item) + ","),
        Value::Number(item) => Ok(text + &item.to_string() + ","),
        _ => Err(format!("must be a list of {wanted}")),
    })
}

/// The quotes of a pasted JSON list are dropped.
pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || ",;\"'`".contains(c))
        .filter(|word| !matches!(*word, "" | "[" | "]" | "[]"))
}

pub(super) fn bad_entry(fault: String) -> String {
    format!("has a bad entry: {fault}")
}

/// A host in a form that reads back as itself. A name of one word needs its scheme for that.
fn spelled(host: &HostPattern) -> String {
    let plain = host.to_string();
    if egress::parse_hosts(&plain).is_ok_and(|read| read == [host.clone()]) {
        return plain;
    }
    format!("http://{plain}")
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
pub struct Ports(pub Vec<u16>);

impl TryFrom<Value> for Ports {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        const WANTED: &str = "ports from 1 to 65535, such as 3000, 5173";
        let mut ports = Vec::new();
        for word in words(&joined(&value, WANTED)?) {
            let word = word.trim_matches(['[', ']', ':']);
            let port = word.parse().map_err(|_| refuse(WANTED, &word.into()))?;
            check_port(port).map_err(bad_entry)?;
            if !ports.contains(&port) {
                ports.push(port);
            }
            if ports.len() > MOST_PREVIEWS {
                return Err(format!("must have at most {MOST_PREVIEWS} ports"));
            }
        }
        Ok(Self(ports))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Value", into = "Vec<String>")]
pub struct AllowedHosts {
    /// A group is saved by its name, so that it follows later releases.
    entries: Vec<String>,
    pub(super) hosts: Vec<HostPattern>,
}

impl TryFrom<Value> for AllowedHosts {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let text = joined(&value, "hosts, such as example.com, *.example.com or npm")?;
        let allowed_hosts = egress::parse_hosts(&text).map_err(bad_entry)?;
        let policy = Egress { allowed_hosts, ..Egress::default() };
        policy.check().map_err(|fault| format!("is too long: {fault}"))?;
        let mut entries = Vec::new();
        for word in words(&text) {
            let entry = match &egress::parse_hosts(word).map_err(bad_entry)?[..] {
                [] => continue,
                [host] => spelled(host),
                _ => trim(word).to_ascii_lowercase(),
            };
            if !entries.contains(&entry) {
                entries.push(entry);
            }
        }
        Ok(Self { entries, hosts: policy.allowed_hosts })
    }
}

impl From<AllowedHosts> for Vec<String> {
    fn from(allowed: AllowedHosts) -> Self {
        allowed.entries
    }
}

/// Each variable's name, and the hosts that may be sent its value.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Value", into = "Vec<String>")]
pub struct ProtectedVariables(pub Vec<(String, Vec<HostPattern>)>);

impl TryFrom<Value> for ProtectedVariables {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        const WANTED: &str = "entries such as ANTHROPIC_API_KEY=api.anthropic.com";
        let mut variables = Vec::new();
        // Each item is read alone, or one with no name would add its hosts to the item before it.
        for item in value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice) {
            variables.extend(egress::parse_protected(&joined(item, WANTED)?).map_err(bad_entry)?);
        }
        Ok(Self(variables))
    }
}

impl From<ProtectedVariables> for Vec<String> {
    fn from(protected: ProtectedVariables) -> Self {
        let entry = |(name, hosts): (String, Vec<HostPattern>)| {
            format!("{name}={}", hosts.iter().map(spelled).collect::<Vec<_>>().join(","))
        };
        protected.0.into_iter().map(entry).collect()
    }
}
