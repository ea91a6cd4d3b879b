//! What the lease core is told about this bridge.

use bridge_leases::{Policy, Prices};
use bridge_wire::lease::Limits;

use crate::authority::CERTIFICATES;
use crate::sandbox::{EGRESS_INSIDE, Launcher};

/// Long enough to pull a large image. A start that nobody waits for is given up much sooner.
const START_LIMIT_MS: u64 = 15 * 60_000;

pub fn policy(launcher: &Launcher, limits: Limits, prices: Prices) -> Policy {
    Policy {
        kind: "local".into(),
        isolation: launcher.isolation(),
        capabilities: launcher.capabilities().into_iter().map(String::from).collect(),
        limits: Ok(limits),
        instance_types: None,
        start_limit_ms: START_LIMIT_MS,
        warning: launcher.caveat(),
        image: None,
        saved_files_ms: None,
        warns_before_stop: false,
        files_outlast_sandbox: true,
        authority_file: format!("{EGRESS_INSIDE}/{CERTIFICATES}"),
        has_gateways: true,
        prices: Ok(prices),
    }
}
