//! Where a receiver keeps what arrived of large files.

use std::path::Path;

use twox_hash::XxHash3_128;

/// How the paths begin of what has been kept for resuming a transfer to `target`.
pub fn partials_of(target: &Path) -> String {
    let user = rustix::process::geteuid().as_raw();
    let temporary = std::env::var("TMPDIR").unwrap_or("/var/tmp".into());
    let hash = XxHash3_128::oneshot(target.canonicalize().unwrap().as_os_str().as_encoded_bytes());
    format!("{temporary}/.evermore-partials-v1-{user}/{hash:032x}")
}
