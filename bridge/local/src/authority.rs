//! The authority that a sandbox with an allow-list trusts: its key, and the certificates it is shown.

use std::path::Path;
use std::sync::{LazyLock, Mutex};
use std::{fs, io};

use bridge_egress::Authority;
use bridge_runner::{MACHINE_BUNDLE, lock, system_bundle, write_for_all};
use bridge_wire::egress::join_certificates;

use crate::disk::{self, Outlasts};
use crate::proxy;

/// In the state folder, where no sandbox can read it. The name has the format's version.
const KEY: &str = "egress-authority-v1.key";
pub const CERTIFICATES: &str = "authority.crt";

static SYSTEM: LazyLock<String> = LazyLock::new(|| join_certificates(system_bundle()));

/// Puts the certificates in `folder`, which a sandbox can read, and returns the key.
pub fn install(state: &Path, folder: &Path) -> io::Result<String> {
    let (key, authority) = load(&state.join(KEY))?;
    for (name, certificates) in [
        (MACHINE_BUNDLE, SYSTEM.as_str()),
        (CERTIFICATES, &(authority.certificate() + &machine_extras())),
    ] {
        // A sandbox that is taken over has them already, and keeps its network on a full disk.
        if let Err(error) = write_for_all(folder, name, certificates)
            && !folder.join(name).exists()
        {
            return Err(error);
        }
    }
    Ok(key)
}

/// A key that is missing or damaged is made anew, and sandboxes trust that from their next start.
fn load(path: &Path) -> io::Result<(String, Authority)> {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = lock(&TURN);
    let with_authority = |key: String| Authority::from_key(&key).map(|it| (key, it));
    let stored = disk::if_found(fs::read(path))?.unwrap_or_default();
    with_authority(String::from_utf8_lossy(&stored).into()).or_else(|_| {
        let key = Authority::new_key()?;
        disk::replace(path, Some(key.as_bytes()), Outlasts::Kill)?;
        with_authority(key)
    })
}

/// The authorities that this machine was told to trust. A connection that is not decrypted here may
/// be by the machine's own proxy.
fn machine_extras() -> String {
    join_certificates(proxy::authority_files().iter().filter_map(|path| fs::read(path).ok()))
}
