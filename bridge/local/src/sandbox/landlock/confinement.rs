//! What one sandbox under Landlock is given.

use std::path::PathBuf;

use bridge_wire::spec::Mount;
use serde::{Deserialize, Serialize};

/// What a sandbox may use, beside the system's folders and the internet.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Confinement {
    /// The sandbox's root folder, which it may change.
    pub own: PathBuf,
    /// The program, which it may read and run.
    pub runner: PathBuf,
    /// Not readable, even under a system folder.
    pub hidden: Vec<PathBuf>,
    /// Each is found at its path on the machine.
    pub mounts: Vec<Mount>,
    /// The ports of the machine's loopback that it may connect to.
    pub reach: Vec<u16>,
    pub shares_network: bool,
}
