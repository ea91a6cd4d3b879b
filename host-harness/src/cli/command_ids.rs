//! The ids of detached commands that have a name: services, agents and shells.
//!
//! No id can be used twice, so each is `KIND-NAME-DIGEST-RANDOM`. The digest stands for what it runs.

use anyhow::Result;
use host_harness::random;

use super::digest;

pub const SERVICE: &str = "service";
pub const AGENT: &str = "agent";
pub const SHELL: &str = "shell";
/// With this, an id is within its 64 characters.
pub const LONGEST_NAME: usize = 32;

/// What the ids of all starts of one command begin with.
pub fn stem(kind: &str, name: &str, runs: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    format!("{kind}-{name}-{:.6}-", digest::of(runs))
}

pub fn new(stem: &str) -> Result<String> {
    Ok(format!("{stem}{}", random::hex::<3>()?))
}

pub fn kind_and_name(id: &str) -> Option<(&str, &str)> {
    id.rsplitn(3, '-').nth(2)?.split_once('-')
}
