//! The inside of a sandbox's way out: ports that lead to the bridge's proxy, the certificates to
//! trust, and the variables that tell programs of both. Nothing here enforces anything.

mod relay;
mod trust;
mod variables;

use std::path::Path;

use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::runner::Passage;

pub use self::relay::is_relayed;
use self::trust::Bundles;
pub use self::trust::{MACHINE_BUNDLE, system_bundle};
use self::variables::Variables;

/// Returns the variables for every command, and keeps its files in `folder`. Calling it again
/// changes only what `passage` has changed.
pub async fn open(passage: &Passage, folder: &Path) -> Result<Variables, ErrorBody> {
    let file = Path::new(&passage.authority_file);
    let is_intercepted = passage.proxy_socket.is_none();
    let authority = trust::wait_for(file, folder, is_intercepted).await.ok_or_else(|| {
        let message = format!("the sandbox is waiting for the certificate {}", file.display());
        ErrorBody::new(ErrorCode::Starting, message)
    })?;
    // On a full disk commands must still run, if only to make room.
    let bundles = trust::install(&authority, file, folder)
        .unwrap_or_else(|_| Bundles { whole: file.into(), extras: file.into() });
    let mut env = variables::for_trust(&bundles, folder);
    if let Some(socket) = &passage.proxy_socket {
        relay::listen(Path::new(socket), &passage.forwards).map_err(|error| {
            let message = format!("the sandbox can't listen for its proxy: {error}");
            ErrorBody::new(ErrorCode::InternalError, message)
        })?;
        env.extend(variables::for_proxy(relay::PROXY, folder));
    }
    Ok(env)
}
