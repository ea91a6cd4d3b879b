//! The inside of a sandbox's way out: ports that lead to the bridge's proxy, the certificates to
//! trust, and the variables that tell programs of both. Nothing here enforces anything.

mod relay;
mod trust;
mod variables;

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::runner::Passage;

pub struct Opened {
    /// For every command.
    pub env: BTreeMap<String, String>,
    /// The ports that lead out, which are not the sandbox's own.
    pub ports: Vec<u16>,
}

/// Keeps its files in `folder`. Calling it again changes only what `passage` has changed.
pub async fn open(passage: &Passage, folder: &Path) -> Result<Opened, ErrorBody> {
    let failed = |error: io::Error| {
        let message = format!("the sandbox's network can't be set up: {error}");
        ErrorBody::new(ErrorCode::InternalError, message)
    };
    let is_intercepted = passage.proxy_socket.is_none();
    let authority = Path::new(&passage.authority_file);
    if !trust::install(authority, folder, is_intercepted).await.map_err(failed)? {
        let message = format!("the sandbox is waiting for the certificate {}", authority.display());
        return Err(ErrorBody::new(ErrorCode::Starting, message));
    }
    let mut env = variables::for_trust(folder).map_err(failed)?;
    let mut ports = Vec::new();
    if let Some(socket) = &passage.proxy_socket {
        ports = relay::listen(Path::new(socket), &passage.forwards).map_err(failed)?;
        env.extend(variables::for_proxy(folder, relay::PROXY).map_err(failed)?);
    }
    Ok(Opened { env, ports })
}
