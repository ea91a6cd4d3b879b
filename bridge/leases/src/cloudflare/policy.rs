//! The policy of the bridge on Cloudflare, from its Worker's variables.

use bridge_wire::duration;
use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::lease::{Limits, capability};
use bridge_wire::spec::Network;
use serde_json::{Map, Value};

use crate::policy::Policy;

/// The variables that [`policy`] reads.
pub const VARIABLES: [&str; 4] = ["MAX_LEASES", "MAX_IDLE", "LEASE_HOLD", "MAX_LIFETIME"];
const INSTANCE_TYPES: [&str; 6] =
    ["lite", "basic", "standard-1", "standard-2", "standard-3", "standard-4"];
const CAPABILITIES: [&str; 6] = [
    capability::TERMINAL,
    capability::TRANSFER,
    capability::CLOSED_NETWORK,
    capability::HOLDERS,
    capability::PRIVATE_NETWORK,
    capability::ENVIRONMENT,
];

pub fn policy(variables: &Map<String, Value>) -> Policy {
    Policy {
        kind: "cloudflare".into(),
        isolation: "container".into(),
        capabilities: CAPABILITIES.map(String::from).into(),
        limits: limits(variables),
        instance_types: Some(INSTANCE_TYPES.map(String::from).into()),
        usual_network: Network::Private,
        image_network: Network::Private,
        // The slowest cold starts seen take about a minute.
        start_limit_ms: 180_000,
        warning: None,
    }
}

fn limits(variables: &Map<String, Value>) -> Result<Limits, ErrorBody> {
    let read = |name: &str, parse: fn(&str) -> Option<u64>, rule: &str| {
        let text = match variables.get(name) {
            None | Some(Value::Null) => String::new(),
            Some(Value::String(text)) => text.trim().into(),
            Some(other) => other.to_string(),
        };
        match parse(&text).filter(|value| *value > 0) {
            None if !text.is_empty() => {
                let message = format!(
                    "the bridge's variable {name} must be {rule}, above zero, not \"{text:.80}\""
                );
                Err(ErrorBody::new(ErrorCode::InternalError, message)
                    .with_hint("correct it under `vars` in wrangler.jsonc and deploy again"))
            }
            value => Ok(value),
        }
    };
    let time = |name| read(name, duration::parse_ms, duration::RULE);
    let ([leases, idle, hold, lifetime], usual) = (VARIABLES, Limits::default());
    let max_leases =
        read(leases, |text| text.parse::<u32>().ok().map(u64::from), "a whole number")?;
    Ok(Limits {
        max_leases: max_leases.map_or(usual.max_leases, |count| count as u32),
        max_idle_ms: time(idle)?.unwrap_or(usual.max_idle_ms),
        hold_ms: time(hold)?.unwrap_or(usual.hold_ms),
        max_lifetime_ms: time(lifetime)?,
    })
}
