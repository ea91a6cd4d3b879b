//! `keepSandbox`, the one choice that stands for the keys by which a sandbox is kept between runs.
//!
//! The host reads two of those keys for itself, so a saved config must have them too.

use serde_json::{Map, Value};

use super::choices::KeepSandbox;

pub const CHOICE: &str = "keepSandbox";
/// The keys that the form leaves out for it. The last matters only to a kept sandbox.
pub const REPLACED: [&str; 6] = [
    "reuseLease",
    "whenIdle",
    "keepAlive",
    "sleepAfter",
    "runnerLifecycleMode",
    "runnerIdleTimeoutMs",
];

/// The keys that the choice in `given` stands for; none if it makes no choice.
pub fn implied(given: &Map<String, Value>) -> Vec<(&'static str, Value)> {
    let choice = given.get(CHOICE).and_then(|value| KeepSandbox::try_from(value.clone()).ok());
    let values: [Value; 5] = match choice.as_ref().map(KeepSandbox::as_str) {
        None => return Vec::new(),
        Some(choice) => match choice.strip_prefix("sleep-after-") {
            Some(time) => [true.into(), "sleep".into(), false.into(), time.into(), "warm".into()],
            None => [false.into(), "end".into(), false.into(), "1h".into(), "inherit".into()],
        },
    };
    REPLACED.into_iter().zip(values).collect()
}
