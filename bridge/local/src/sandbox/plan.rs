//! What a bridge asks of a keeper, beyond the program on its command line. It holds no secret.

use std::io;
use std::path::{Path, PathBuf};

use bridge_runner::random;
use bridge_wire::ids::hex;
use bridge_wire::spec::Spec;
use serde::{Deserialize, Serialize};

use super::landlock::Confinement;
use super::mounts::View;
use super::versioned;
use crate::disk;

pub const NAME: &str = "plan.json";
const NAME_PREFIX: &str = "host-harness-";
/// What a sandbox with a network of its own calls itself.
pub const HOST_NAME: &str = "sandbox";
const MOST_SHARED_MEMORY_BYTES: u64 = 1 << 30;
/// How many processes and threads a sandbox may have.
pub const MOST_PROCESSES: u32 = 4096;

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Plan {
    /// The name of its container or its control groups, which no other sandbox has.
    pub name: String,
    pub limits: Option<ResourceLimits>,
    pub disk_bytes: Option<u64>,
    pub state_dir: PathBuf,
    /// The memory that it may use if its limits name none.
    pub usual_memory_bytes: u64,
    /// Whether it has no network namespace.
    pub has_machines_ports: bool,
    /// Whether its network has a way out, which ends in its keeper.
    pub has_gateway: bool,
    /// The copy of `/etc` that it is shown, if it runs under bubblewrap.
    pub system_files: Option<PathBuf>,
    pub landlock: Option<Confinement>,
    /// Where the user's systemd listens.
    pub runtime_folder: PathBuf,
    pub container: Option<Container>,
    /// Whether the sandbox has files already, from a sleep or a copy.
    pub resumes: bool,
    pub isolated: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ResourceLimits {
    pub memory_bytes: Option<u64>,
    pub milli_cpus: Option<u32>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Container {
    /// The engine's address, as in `DOCKER_HOST`.
    pub engine: String,
    pub image: String,
    pub view: View,
}

impl ResourceLimits {
    pub fn of(Spec { memory_bytes, milli_cpus, .. }: &Spec) -> Option<Self> {
        (memory_bytes.is_some() || milli_cpus.is_some())
            .then_some(Self { memory_bytes: *memory_bytes, milli_cpus: *milli_cpus })
    }
}

impl Plan {
    pub fn new_name() -> String {
        format!("{NAME_PREFIX}{}", hex(&random::<8>()))
    }

    pub fn memory_bytes(&self) -> u64 {
        self.limits.and_then(|it| it.memory_bytes).unwrap_or(self.usual_memory_bytes)
    }

    /// The size of its `/dev/shm`.
    pub fn shared_memory_bytes(&self) -> u64 {
        MOST_SHARED_MEMORY_BYTES.min(self.memory_bytes() / 2)
    }

    pub fn is_name(text: &str) -> bool {
        let digits = text.strip_prefix(NAME_PREFIX);
        digits.is_some_and(|it| it.len() == 16 && it.bytes().all(|it| it.is_ascii_hexdigit()))
    }

    pub fn write(&self, folder: &Path) -> io::Result<()> {
        versioned::write(&folder.join(NAME), self)?;
        if self.resumes && self.container.is_some() {
            // Nothing else says which container has the files.
            disk::sync(&folder.join(NAME))?;
        }
        Ok(())
    }

    /// A folder from before plans existed has none, which stands for the empty plan.
    pub fn read(folder: &Path) -> io::Result<Self> {
        Ok(disk::if_found(versioned::read(&folder.join(NAME)))?.unwrap_or_default())
    }
}
