//! What a sandbox is made from.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::capability;
use crate::egress::{Egress, Secret};
use crate::ids::{LeaseRef, SnapshotName};
use crate::isolation::Isolation;

/// An empty one asks for the bridge's usual sandbox.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS), ts(optional_fields = nullable))]
pub struct Spec {
    /// Cloudflare's name for the container's size. The local bridge only prices by it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance_type: Option<String>,
    /// A container image to run the sandbox in.
    pub image: Option<String>,
    pub mounts: Vec<Mount>,
    /// Absent means the bridge's usual network.
    pub network: Option<Network>,
    pub memory_bytes: Option<u64>,
    /// Thousandths of a CPU.
    pub milli_cpus: Option<u32>,
    /// The most that its files may take.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disk_bytes: Option<u64>,
    /// Absent means the best that the bridge has. A sandbox in an image is a container anyway.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub isolation: Option<Isolation>,
    /// Ports of the loopback of the bridge's machine, which it finds on its own.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reach: Vec<u16>,
    /// Variables that every command gets. A bridge shows their names alone.
    pub env: BTreeMap<String, String>,
    /// The values behind the placeholders in `env`. A bridge never shows them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<Secret>,
    /// The lease whose files, workspace and spec it starts with. All other fields must be empty.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fork_of: Option<LeaseRef>,
    /// The snapshot, of the owner's company, whose files and image it starts with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<SnapshotName>,
    /// Programs that are there before the set-up script runs. A bridge shows only the name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preinstall: Option<Preinstall>,
    /// A shell script that has been run in the workspace before the lease begins. A bridge runs it
    /// once for each base, keeps the result, and shows only a digest of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub setup_script: Option<String>,
    /// Closes the network to all but these hosts. A bridge shows the list as it is now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub egress: Option<Egress>,
}

/// A script that installs npm packages. It runs once for each base, in a sandbox of its own that has
/// none of the lease's mounts, variables or secrets, and that may reach npm's registry.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct Preinstall {
    /// What it installs, for a person. Sandboxes are of one kind if this is equal, so that a kept
    /// one outlasts a change of the script.
    pub name: String,
    pub script: String,
}

/// A folder or file of the bridge's machine that the sandbox can see.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct Mount {
    /// An absolute path on the bridge's machine.
    pub host: String,
    /// The absolute path at which commands find it.
    pub inside: String,
    #[serde(default)]
    pub writable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub enum Network {
    /// The bridge machine's own, its loopback included.
    Shared,
    /// The internet and the local network, and nothing of the bridge's machine.
    Private,
    /// Nothing but its own loopback.
    None,
}

impl Spec {
    /// The spec of a fork of that lease.
    pub fn fork_of(source: LeaseRef) -> Self {
        Self { fork_of: Some(source), ..Self::default() }
    }

    /// The capabilities that a bridge must have to give this.
    pub fn needs(&self) -> impl Iterator<Item = &'static str> {
        let network = self.network.map(|network| match network {
            Network::Shared => capability::SHARED_NETWORK,
            Network::Private => capability::PRIVATE_NETWORK,
            Network::None => capability::CLOSED_NETWORK,
        });
        [
            self.image.is_some().then_some(capability::IMAGE),
            (!self.mounts.is_empty()).then_some(capability::MOUNTS),
            network,
            self.memory_bytes.is_some().then_some(capability::MEMORY_LIMIT),
            self.milli_cpus.is_some().then_some(capability::CPU_LIMIT),
            self.disk_bytes.is_some().then_some(capability::DISK_LIMIT),
            self.isolation.is_some().then_some(capability::ISOLATION),
            (!self.reach.is_empty()).then_some(capability::REACH),
            (!self.env.is_empty()).then_some(capability::ENVIRONMENT),
            (self.snapshot.is_some() || self.fork_of.is_some() || self.setup_script.is_some())
                .then_some(capability::SNAPSHOTS),
            self.egress.is_some().then_some(capability::EGRESS),
        ]
        .into_iter()
        .flatten()
    }
}

impl Network {
    /// That of a sandbox whose spec names none.
    pub fn usual(isolation: Isolation) -> Self {
        if isolation == Isolation::None { Self::Shared } else { Self::Private }
    }
}
