//! What the lease core is told about this bridge.

use bridge_leases::{Policy, Prices};
use bridge_wire::lease::Limits;
use bridge_wire::spec::Spec;

use crate::egress;
use crate::sandbox::Launcher;

/// Long enough to pull a large image. A start that nobody waits for is given up much sooner.
const START_LIMIT_MS: u64 = 15 * 60_000;

pub fn policy(launcher: &Launcher, limits: Limits, prices: Prices) -> Policy {
    Policy {
        kind: "local".into(),
        isolation: launcher.isolation(),
        capabilities: launcher.capabilities().into_iter().map(String::from).collect(),
        limits: Ok(limits),
        instance_types: None,
        usual_network: launcher.network(&Spec::default()),
        start_limit_ms: START_LIMIT_MS,
        warning: launcher.warning(),
        image: None,
        saved_files_ms: None,
        warns_before_stop: false,
        files_outlast_sandbox: true,
        passage: egress::passage(),
        prices: Ok(prices),
    }
}
