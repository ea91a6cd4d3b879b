//! Gives a sandbox that has an allow-list its proxy: the socket, and the certificates to trust.

use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::{fs, io};

use bridge_egress::{Authority, Proxy, Route};
use bridge_runner::{MACHINE_BUNDLE, system_bundle, write_for_all};
use bridge_wire::egress::{Outbound, Verdict, join_certificates};
use bridge_wire::runner::Passage;

use crate::disk::{self, Outlasts};
use crate::sandbox::{EGRESS_INSIDE, listen_for_all};

/// In the state folder, where no sandbox can read it. The name has the format's version.
const KEY: &str = "egress-authority-v1.key";
const SOCKET: &str = "proxy.sock";
const CERTIFICATES: &str = "authority.crt";

static ROUTE: LazyLock<Arc<Route>> = LazyLock::new(|| Arc::new(Route::of_machine()));
static SYSTEM: LazyLock<String> = LazyLock::new(|| join_certificates(system_bundle()));

/// Where a runner finds what [`start`] makes.
pub fn passage() -> Passage {
    Passage {
        proxy_socket: Some(format!("{EGRESS_INSIDE}/{SOCKET}")),
        authority_file: format!("{EGRESS_INSIDE}/{CERTIFICATES}"),
        forwards: Vec::new(),
    }
}

/// Serves in `folder`, which the sandbox can read, in place of any earlier bridge's proxy.
pub fn start<F: Future<Output = Verdict> + Send + 'static>(
    state: &Path,
    folder: &Path,
    ask: impl Fn(Outbound) -> F + Send + Sync + 'static,
) -> io::Result<Proxy> {
    let authority = authority(&state.join(KEY))?;
    let listener = listen_for_all(folder, SOCKET)?;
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
    Ok(Proxy::start(listener, authority, ROUTE.clone(), ask))
}

/// A key that is missing or damaged is made anew, and sandboxes trust that from their next start.
fn authority(path: &Path) -> io::Result<Authority> {
    let stored = disk::if_found(fs::read(path))?.unwrap_or_default();
    Authority::from_key(&String::from_utf8_lossy(&stored)).or_else(|_| {
        let key = Authority::new_key()?;
        disk::replace(path, Some(key.as_bytes()), Outlasts::Kill)?;
        Authority::from_key(&key)
    })
}

/// The authorities that this machine was told to trust. A tunnel that is not decrypted here may be
/// by the machine's own proxy.
fn machine_extras() -> String {
    let paths = ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"].into_iter().filter_map(std::env::var_os);
    join_certificates(paths.filter_map(|path| fs::read(path).ok()))
}
