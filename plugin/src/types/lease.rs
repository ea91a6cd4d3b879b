//! A lease, and the metadata in which the host stores it between calls.

use bridge_wire::ids::{Generation, LeaseId};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Kind, Result};

/// The version of [`Record`]. A later plugin reads every earlier one.
const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lease {
    pub id: LeaseId,
    /// The workspace. Only metadata from the 0.1 plugin may lack it.
    pub remote_cwd: Option<String>,
    /// Whether it was acquired for reuse.
    pub reusable: bool,
    /// Whether its sandbox served an earlier run.
    pub resumed: bool,
    /// Set if it was acquired for one of the host's adapters.
    pub agent: Option<AgentRun>,
    pub bridge: DialectState,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AgentRun {
    /// The host's `adapterType`.
    pub adapter: String,
    /// None for a login.
    pub agent_id: Option<String>,
}

/// Which dialect reaches a lease, and what that dialect must remember.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "dialect", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum DialectState {
    Native {
        generation: Generation,
        /// The number of its holder, unless it is `by_hand`.
        #[serde(rename = "turn")]
        holder: u64,
        /// Whether it was found by its id rather than granted, so that it has no holder.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        by_hand: bool,
        /// The names of the variables whose values must not enter the sandbox.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        protected: Vec<String>,
        /// Whether its commands run as the bridge's user, with nothing round them.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        unisolated: bool,
    },
    /// `marker` is also on the sandbox's disk, where an empty or a later sandbox lacks it.
    V1 {
        brand: Brand,
        marker: String,
    },
    Stock {
        marker: String,
    },
    /// The 0.1 plugin acquired it, and left no marker.
    Inherited,
}

/// The name in a 0.1 bridge's routes and headers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Brand {
    Evermore,
    Paperclip,
}

/// None of these keys is a config key: the host lays metadata over the config, and stops reusing a
/// lease whose config seems to have changed.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    #[serde(skip_deserializing)]
    provider: &'static str,
    #[serde(skip_deserializing)]
    sandbox_id: String,
    remote_cwd: Option<String>,
    #[serde(default)]
    resumed_lease: bool,
    /// Sends the host back to moving files its own way.
    #[serde(skip_deserializing, skip_serializing_if = "std::ops::Not::not")]
    native_file_sync_unsupported: bool,
    /// Absent from the 0.1 plugin's metadata.
    bridge_lease: Option<Record>,
}

#[derive(Serialize, Deserialize)]
struct Record {
    format: u32,
    reusable: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    agent: Option<AgentRun>,
    #[serde(flatten)]
    bridge: DialectState,
}

impl Lease {
    /// One of our bridges' leases of which only its history is known.
    pub fn of_history(id: &LeaseId, generation: Generation, remote_cwd: Option<String>) -> Self {
        let bridge = DialectState::Native {
            generation,
            holder: 0,
            by_hand: true,
            protected: Vec::new(),
            unisolated: false,
        };
        Self { id: id.clone(), remote_cwd, reusable: false, resumed: false, agent: None, bridge }
    }

    pub fn from_stored(id: &str, metadata: &str) -> Result<Self> {
        let id = id.parse().map_err(Error::invalid_request)?;
        let unreadable = |cause: &dyn std::fmt::Display| {
            Error::new(
                Kind::InvalidRequest,
                "invalid_metadata",
                format!("the metadata of lease {id} can't be read: {cause}"),
            )
            .with_hint("pass it back unchanged, to the plugin version that wrote it or a later one")
        };
        let metadata: Metadata =
            serde_json::from_slice(metadata.as_bytes()).map_err(|error| unreadable(&error))?;
        let (reusable, agent, bridge) = match metadata.bridge_lease {
            Some(Record { format: FORMAT, reusable, agent, bridge }) => (reusable, agent, bridge),
            Some(Record { format, .. }) => {
                return Err(unreadable(&format_args!("it has format {format}")));
            }
            // For the 0.1 plugin the config alone decides about reuse.
            None => (true, None, DialectState::Inherited),
        };
        Ok(Self {
            id,
            remote_cwd: metadata.remote_cwd,
            reusable,
            resumed: metadata.resumed_lease,
            agent,
            bridge,
        })
    }

    pub fn metadata(&self) -> String {
        let metadata = Metadata {
            provider: "cloudflare",
            sandbox_id: self.id.to_string(),
            remote_cwd: self.remote_cwd.clone(),
            resumed_lease: self.resumed,
            native_file_sync_unsupported: !self.is_native(),
            bridge_lease: Some(Record {
                format: FORMAT,
                reusable: self.reusable,
                agent: self.agent.clone(),
                bridge: self.bridge.clone(),
            }),
        };
        serde_json::json!(metadata).to_string()
    }

    /// Whether one of our own bridges gave it, and so has every common capability for it.
    pub fn is_native(&self) -> bool {
        matches!(self.bridge, DialectState::Native { .. })
    }

    pub fn is_isolated(&self) -> bool {
        !matches!(self.bridge, DialectState::Native { unisolated: true, .. })
    }

    /// The run that has this lease, for a line of the log.
    pub fn run_in_words(&self, issue_id: Option<&str>) -> String {
        let agent = self.agent.iter().flat_map(|run| &run.agent_id).map(|id| format!("agent {id}"));
        let names = Vec::from_iter(agent.chain(issue_id.map(|id| format!("issue {id}"))));
        match names.is_empty() {
            true => format!("the run on lease {}", self.id),
            false => format!("the run on lease {} ({})", self.id, names.join(", ")),
        }
    }

    /// The names of its protected variables.
    pub fn protected(&self) -> &[String] {
        match &self.bridge {
            DialectState::Native { protected, .. } => protected,
            _ => &[],
        }
    }

    /// The generation, which only our bridges have. `what` names the thing that needs one.
    pub fn generation(&self, what: &str) -> Result<&Generation> {
        match &self.bridge {
            DialectState::Native { generation, .. } => Ok(generation),
            _ => Err(Error::needs_our_bridge(what)),
        }
    }

    /// The run's number among those that use the sandbox. Only our bridges tell runs apart.
    pub fn holder(&self) -> Option<u64> {
        match self.bridge {
            DialectState::Native { holder, by_hand: false, .. } => Some(holder),
            _ => None,
        }
    }

    /// The same lease, as the holder with this number has it.
    pub fn held_by(mut self, number: u64) -> Self {
        if let DialectState::Native { holder, by_hand, .. } = &mut self.bridge {
            *holder = number;
            *by_hand = false;
        }
        self
    }

    /// What stands in for a generation on an older bridge.
    pub fn marker(&self) -> Option<&str> {
        match &self.bridge {
            DialectState::V1 { marker, .. } | DialectState::Stock { marker } => Some(marker),
            DialectState::Native { .. } | DialectState::Inherited => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Hosts have this in their databases, so it must never stop being read.
    const FORMAT_1: &str = r#"{"provider":"cloudflare","sandboxId":"pc-1","remoteCwd":"/w","resumedLease":true,"bridgeLease":{"format":1,"reusable":true,"dialect":"native","generation":"000102030405060708090a0b0c0d0e0f","turn":3,"capabilities":["transfer"]}}"#;

    #[test]
    fn metadata_of_format_1_is_read_whole_and_a_later_format_is_refused() {
        let needed = FORMAT_1.replace(r#","capabilities":["transfer"]"#, "");
        assert_eq!(Lease::from_stored("pc-1", FORMAT_1).unwrap().metadata(), needed);
        assert_eq!(Lease::from_stored("pc-1", FORMAT_1).unwrap().holder(), Some(3));
        let later = Lease::from_stored("pc-1", &FORMAT_1.replace(":1,", ":2,"));
        assert_eq!(later.unwrap_err().code, "invalid_metadata");
    }
}
