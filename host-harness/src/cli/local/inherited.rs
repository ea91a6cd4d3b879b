//! The variables that a worker would have, if its host did not start it with next to none.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use super::background::Variables;

const MOST_ANCESTORS: usize = 8;
/// They would override a `HOME` that the worker was given on purpose.
const STATE: [&str; 2] = ["XDG_STATE_HOME", "HOST_HARNESS_STATE_DIR"];

/// This process's own, laid over the host's. The host is the nearest ancestor that has a home and
/// some variable that we lack, which the launcher between us has not.
pub fn variables() -> Variables {
    let Variables(own) = Variables::of_this_process();
    let home = OsStr::new("HOME");
    let ancestors = std::iter::successors(parent(std::process::id()), |id| parent(*id));
    let mut all = ancestors
        .take(MOST_ANCESTORS)
        .filter_map(variables_of)
        .find(|its| its.contains_key(home) && its.keys().any(|name| !own.contains_key(name)))
        .unwrap_or_default();
    if own.contains_key(home) {
        all.retain(|name, _| !STATE.iter().any(|state| name == state));
    }
    all.extend(own);
    if let Some(folder) = std::env::home_dir() {
        all.entry(home.into()).or_insert(folder.into());
    }
    Variables(all)
}

fn parent(id: u32) -> Option<u32> {
    let status = std::fs::read_to_string(format!("/proc/{id}/status")).ok()?;
    status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().parse().ok()
}

fn variables_of(id: u32) -> Option<BTreeMap<OsString, OsString>> {
    let bytes = std::fs::read(format!("/proc/{id}/environ")).ok()?;
    let variables = bytes.split(|byte| *byte == 0).filter_map(|entry| {
        let mut parts = entry.splitn(2, |byte| *byte == b'=').map(OsStr::from_bytes);
        Some((parts.next()?.into(), parts.next()?.into()))
    });
    Some(variables.collect())
}
