//! What one sandbox under Landlock is given.

use std::path::{Path, PathBuf};

use bridge_wire::spec::Mount;
use serde::{Deserialize, Serialize};

/// What a sandbox may use, beside the system's folders and the internet.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Confinement {
    /// The sandbox's root folder, which it may change.
    pub own: PathBuf,
    /// The program, which it may read and run.
    pub runner: PathBuf,
    /// Real paths that are not readable, even under a system folder.
    pub hidden: Vec<PathBuf>,
    /// Each is found at its path on the machine.
    pub mounts: Vec<Mount>,
    /// The ports of the machine's loopback that it may connect to.
    pub reach: Vec<u16>,
    pub shares_network: bool,
}

/// What Landlock can't do for these mounts, in words that follow "can't". A rule holds for all that
/// is under its folder, so no part of a mount can be taken back.
pub fn impossible_mount(mounts: &[Mount], hidden: &[PathBuf]) -> Option<String> {
    mounts.iter().find_map(|Mount { host, inside, writable }| {
        let mut read_only = mounts.iter().filter(|it| !it.writable).map(|it| &it.host);
        if Path::new(host) != Path::new(inside) {
            Some(format!("mount {host} at another path than its own"))
        } else if let Some(inner) = hidden.iter().find(|it| it.starts_with(host)) {
            Some(format!("mount {host} and still hide {}", inner.display()))
        } else {
            let inner = read_only.find(|it| *writable && Path::new(it).starts_with(host))?;
            Some(format!("keep {inner} read-only in the writable mount {host}"))
        }
    })
}
