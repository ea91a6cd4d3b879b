//! The versions of agents' packages that an operator has chosen over the usual ones.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::lists::{bad_entry, joined, words};
use super::values::refuse;
use crate::known_agents::{AGENTS, Agent, RUNNER_CODEX};

const WANTED: &str = "entries such as claude@2.1.358";

/// Each is `PACKAGE@VERSION`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
pub struct AgentVersions(pub(super) Vec<String>);

impl AgentVersions {
    pub fn of(&self, package: &str) -> Option<&str> {
        self.0.iter().find_map(|entry| entry.strip_prefix(package)?.strip_prefix('@'))
    }
}

impl TryFrom<Value> for AgentVersions {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let mut versions = Self::default();
        for word in words(&joined(&value, WANTED)?) {
            let (package, version) = entry(word.trim_matches(['[', ']']))?;
            match versions.of(package) {
                Some(other) if other == version => {}
                Some(_) => return Err(format!("gives {package} two versions: keep one")),
                None => versions.0.push(format!("{package}@{version}")),
            }
        }
        Ok(versions)
    }
}

/// A package may be named by its program.
fn entry(word: &str) -> Result<(&'static str, &str), String> {
    let split = word.rsplit_once(['@', '=']).filter(|(name, _)| !name.is_empty());
    let (name, version) = split.ok_or_else(|| refuse(WANTED, &word.into()))?;
    let packages = || AGENTS.iter().flat_map(Agent::packages).chain([&RUNNER_CODEX]);
    let is_meant = |known: &str| known.eq_ignore_ascii_case(name.trim_end_matches('='));
    let Some(package) = packages().find(|it| is_meant(it.name) || is_meant(it.program)) else {
        let known = Vec::from_iter(packages().map(|package| package.program)).join(", ");
        return Err(bad_entry(format!("its name must be one of {known}")));
    };
    let version = version.strip_prefix('v').unwrap_or(version);
    if !is_exact(version) {
        return Err(bad_entry(format!(
            "{} needs an exact version, such as {}, since it is installed only once",
            package.program, package.version
        )));
    }
    Ok((package.name, version))
}

/// It goes into a shell script as it is.
fn is_exact(version: &str) -> bool {
    let numbers = version.split(['-', '+']).next().unwrap_or_default().split('.');
    let is_plain = version.chars().all(|c| c.is_ascii_alphanumeric() || ".-+".contains(c));
    let numbers = numbers.map(|number| number.parse::<u32>().is_ok());
    is_plain && version.len() <= 64 && numbers.eq([true; 3])
}
