//! The policy of the bridge on Cloudflare, from its Worker's variables.

use bridge_wire::capability::{CLOSED_NETWORK, EGRESS};
use bridge_wire::lease::Isolation;

use crate::limits::{self, Variables};
use crate::policy::Policy;
use crate::prices::SIZES;
use crate::usage::DAY_MS;

/// Not the operator's: the Worker adds the reference of its container image, where it knows that.
const IMAGE_VARIABLE: &str = "IMAGE";
/// A day short of the 30 for which Cloudflare keeps a snapshot.
const SAVED_FILES_MS: u64 = 29 * DAY_MS;

pub fn policy(variables: &Variables) -> Policy {
    Policy {
        kind: "cloudflare".into(),
        isolation: Isolation::Container,
        capabilities: [CLOSED_NETWORK, EGRESS].map(String::from).into(),
        limits: limits::limits(variables, SAVED_FILES_MS),
        instance_types: Some(SIZES.map(|size| size.0.into()).into()),
        // The slowest cold starts seen take about a minute.
        start_limit_ms: 180_000,
        warning: None,
        image: variables.get(IMAGE_VARIABLE).and_then(|image| image.as_str()).map(String::from),
        saved_files_ms: Some(SAVED_FILES_MS),
        warns_before_stop: true,
        files_outlast_sandbox: false,
        authority_file: "/etc/cloudflare/certs/cloudflare-containers-ca.crt".into(),
        has_gateways: false,
        prices: limits::prices(variables),
    }
}
