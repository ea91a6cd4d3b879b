//! The inside of a sandbox's way out: its link to the gateway, the ports that lead to the bridge's
//! machine, and the certificates to trust. Nothing here enforces anything.

mod netlink;
mod relay;
mod stores;
mod trust;
pub mod uplink;
mod variables;

use std::path::Path;

use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::runner::Passage;

pub use self::relay::is_relayed;
pub use self::stores::{BROWSER_POLICIES, BROWSER_POLICY};
use self::trust::Bundles;
pub use self::trust::{MACHINE_BUNDLE, system_bundle};
pub use self::variables::{Variables, lay_under};

/// Returns the variables for every command, and keeps its files in `folder`. Calling it again
/// changes only what `passage` has changed.
pub async fn open(passage: &Passage, folder: &Path) -> Result<Variables, ErrorBody> {
    relay::listen(&passage.forwards);
    let Some(file) = passage.authority_file.as_deref().map(Path::new) else {
        return Ok(Variables::new());
    };
    let authority = trust::wait_for(file, folder, passage.renews_authority).await;
    let authority = authority.ok_or_else(|| {
        let message = format!("the sandbox is waiting for the certificate {}", file.display());
        ErrorBody::new(ErrorCode::Starting, message)
    })?;
    // On a full disk commands must still run, if only to make room.
    let unwritten = |_| Bundles { whole: file.into(), extras: file.into(), java: None };
    let bundles = trust::install(&authority, file, folder).unwrap_or_else(unwritten);
    Ok(variables::for_trust(&bundles, folder))
}
