//! The variables that a worker would have, if its host did not start it with next to none.

use std::ffi::OsStr;

use host_worker::HostProcess;

use super::background::Variables;

/// They would override a `HOME` that the worker was given on purpose.
const STATE: [&str; 2] = ["XDG_STATE_HOME", "HOST_HARNESS_STATE_DIR"];

/// This process's own, laid over the host's.
pub fn variables() -> Variables {
    let Variables(own) = Variables::of_this_process();
    let home = OsStr::new("HOME");
    let mut all = HostProcess::find().map(|host| host.variables).unwrap_or_default();
    if own.contains_key(home) {
        all.retain(|name, _| !STATE.iter().any(|state| name == state));
    }
    all.extend(own);
    if let Some(folder) = std::env::home_dir() {
        all.entry(home.into()).or_insert(folder.into());
    }
    Variables(all)
}
