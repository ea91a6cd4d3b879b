//! The only variables that the background bridge takes from whoever starts it.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};

use crate::cli::global::ISOLATION_VARIABLE;
use crate::cli::local::settings::{DAILY_COST, HISTORY, PRICES};

/// What tells it who the user is, and where their programs and services are.
const SESSION: [&str; 6] =
    ["PATH", "HOME", "USER", "LOGNAME", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"];

const ENGINE: [&str; 3] = ["DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG"];
const LIMITS: [&str; 4] = ["MAX_LEASES", "MAX_IDLE", "LEASE_HOLD", "MAX_LIFETIME"];
/// Sleepers, histories and a day's cost outlast the bridge, so their limits do too.
const LASTING: [&str; 4] = ["MAX_SLEEPERS", "MAX_SLEEP", HISTORY, DAILY_COST];

/// What a person sets to change how it behaves. An empty value takes a setting back.
pub type Settings = BTreeMap<String, String>;

/// All those of whoever starts it.
#[derive(Clone)]
pub struct Variables(pub BTreeMap<OsString, OsString>);

impl Variables {
    pub fn of_this_process() -> Self {
        Self(std::env::vars_os().collect())
    }

    pub fn get(&self, name: &str) -> Option<OsString> {
        self.0.get(OsStr::new(name)).cloned()
    }

    pub(super) fn session(&self) -> impl Iterator<Item = (&'static str, OsString)> {
        SESSION.into_iter().filter_map(|name| Some((name, self.get(name)?)))
    }

    pub(super) fn settings(&self) -> Settings {
        let names = LIMITS
            .into_iter()
            .chain(LASTING)
            .chain(ENGINE)
            .chain([PRICES])
            .chain(bridge_local::proxy::variables());
        names.filter_map(|name| Some((name.into(), self.get(name)?.into_string().ok()?))).collect()
    }
}

/// What a new bridge keeps of the settings of one that has exited.
pub fn lasting(mut earlier: Settings) -> Settings {
    earlier.retain(|name, _| LASTING.contains(&name.as_str()));
    earlier
}

/// What a new bridge keeps of the settings of one that it replaces. Only a bridge of an earlier
/// release has an isolation among them, and it can't give each lease its own.
pub fn passed_on(mut running: Settings) -> Settings {
    running.remove(ISOLATION_VARIABLE);
    running
}
