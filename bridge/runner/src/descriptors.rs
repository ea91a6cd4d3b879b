//! The limit on open files.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// macOS refuses a higher one.
const WANTED: u64 = if cfg!(target_os = "macos") { 10_240 } else { 16_384 };

/// Raises the limit on open files to what a thousand commands need, and returns the old one.
pub fn allow_many_descriptors() -> Rlimit {
    let old = getrlimit(Resource::Nofile);
    let wanted = old.maximum.unwrap_or(u64::MAX).min(WANTED);
    if old.current.is_some_and(|current| current < wanted) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..old });
    }
    old
}
