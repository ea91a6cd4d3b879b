//! The only variables that the background bridge takes from whoever starts it.

use std::collections::BTreeMap;
use std::ffi::OsString;

use clap::ValueEnum;

use crate::cli::global::{ISOLATION_VARIABLE, Isolation};
use crate::cli::local::settings::{DAILY_COST, PRICES};

/// What tells it who the user is, and where their programs and services are.
const SESSION: [&str; 6] =
    ["PATH", "HOME", "USER", "LOGNAME", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"];

const LIMITS: [&str; 4] = ["MAX_LEASES", "MAX_IDLE", "LEASE_HOLD", "MAX_LIFETIME"];
/// Sleepers and a day's cost outlast the bridge, so their limits do too.
const LASTING: [&str; 3] = ["MAX_SLEEPERS", "MAX_SLEEP", DAILY_COST];

/// What a person sets to change how it behaves. An empty value takes a setting back.
pub type Settings = BTreeMap<String, String>;

pub fn session() -> impl Iterator<Item = (&'static str, OsString)> {
    SESSION.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?)))
}

/// What a new bridge keeps of the settings of one that has exited.
pub fn lasting(mut earlier: Settings) -> Settings {
    earlier.retain(|name, _| LASTING.contains(&name.as_str()));
    earlier
}

/// The settings that this process was given. The isolation always counts as given, so that one
/// command that turned it off does not turn it off for the next.
pub fn settings(isolation: Isolation) -> Settings {
    let isolation = isolation.to_possible_value().unwrap_or_default().get_name().to_owned();
    let names = LIMITS
        .into_iter()
        .chain(LASTING)
        .chain([PRICES, "DOCKER_HOST"])
        .chain(bridge_local::proxy::variables());
    let set = names.filter_map(|name| Some((name, std::env::var(name).ok()?)));
    set.chain([(ISOLATION_VARIABLE, isolation)]).map(|(name, value)| (name.into(), value)).collect()
}
