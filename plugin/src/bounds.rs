//! The words for a sandbox's bounds, by which a caller knows one that it has made before.

use bridge_wire::spec::Spec;
use serde_json::json;

use crate::config::Config;

/// The keys of a config that decide what a sandbox is, what it may reach and what keeps its files.
const SHAPING_KEYS: [&str; 9] = [
    "whenIdle",
    "snapshot",
    "setupScript",
    "allowedHosts",
    "enableInternet",
    "instanceType",
    "previewPorts",
    "protectedVariables",
    "requestedCwd",
];

/// See WIT's `assessment.bounds`. Sleepers are marked with a digest of this, so it must not change.
pub fn bounds(config: &Config, spec: &Spec) -> String {
    let Spec { image, network, memory_bytes, milli_cpus, .. } = spec;
    let mounts = Vec::from_iter(spec.mounts.iter().map(|it| (&it.host, &it.inside, it.writable)));
    let made_from = json!([image, mounts, network, memory_bytes, milli_cpus]);
    let variables = json!(Vec::from_iter(spec.env.keys()));
    let all = json!(config);
    let keys = json!(SHAPING_KEYS.map(|key| &all[key]));
    let words = format!("{made_from},{variables},{keys},{}", config.max_cost_usd.is_some());
    match (config.disk_bytes(), config.named_isolation(), config.reach_ports.0.as_slice()) {
        (None, None, []) => words,
        more => format!("{words},{}", json!(more)),
    }
}
