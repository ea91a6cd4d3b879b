//! What a local bridge tells a runner about its sandbox.

use std::collections::BTreeMap;
use std::io;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

/// Holds a [`Setup`] as JSON. The sandbox's variables travel inside this one, since some, such as
/// `LD_PRELOAD`, must not act on the keeper, bubblewrap or the runner.
pub const SETUP_VARIABLE: &str = "EVERMORE_RUNNER_SANDBOX";

static SETUP: OnceLock<Setup> = OnceLock::new();

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Setup {
    /// Variables that every command gets, whatever the login profiles set.
    pub env: BTreeMap<String, String>,
    /// The limits that the sandbox was asked to have.
    pub memory_bytes: Option<u64>,
    pub milli_cpus: Option<u32>,
    /// Whether its loopback is the machine's, so that not every port there is its own.
    pub shares_network: bool,
    /// The limit on memory that it has where it was asked to have none, if the machine can set one.
    pub usual_memory_bytes: Option<u64>,
    /// The limit on processes that the runner sets, for where no control group does.
    pub most_processes: Option<u64>,
    /// Whether the runner links its container to the gateway, which a keeper can't do from outside.
    pub makes_uplink: bool,
    /// Whether it then names the gateway in `/etc/resolv.conf`, which may be a user's mount.
    pub names_resolver: bool,
}

impl Setup {
    pub(crate) fn set(text: &str) -> io::Result<()> {
        let _ = SETUP.set(serde_json::from_str(text)?);
        Ok(())
    }

    pub(crate) fn get() -> &'static Self {
        SETUP.get_or_init(Self::default)
    }

    /// Lays the sandbox's variables over others. The folders of the `PATH` that was there stay,
    /// after the sandbox's own.
    pub(crate) fn apply(&self, variables: &mut BTreeMap<Vec<u8>, Vec<u8>>) {
        for (name, value) in &self.env {
            let mut value = value.as_bytes().to_vec();
            let others = variables.get(name.as_bytes()).filter(|_| name == "PATH");
            for folder in others.into_iter().flat_map(|it| it.split(|byte| *byte == b':')) {
                if !value.split(|byte| *byte == b':').any(|it| it == folder) {
                    value.extend([b":", folder].concat());
                }
            }
            variables.insert(name.as_bytes().into(), value);
        }
    }
}
