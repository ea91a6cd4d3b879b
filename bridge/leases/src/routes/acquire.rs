//! Checks an acquire, and fills in its defaults.

use bridge_wire::command::{Directory, check_variables};
use bridge_wire::error::ErrorBody;
use bridge_wire::lease::{Acquire, Owner};
use bridge_wire::runner::KEY_VARIABLE;
use bridge_wire::spec::{Network, Spec};

use crate::policy::Policy;

/// How much is kept of each name that is only shown.
const MOST_CHARACTERS: usize = 200;
/// A spec is stored, and is part of every reply about its lease.
const MOST_SPEC_BYTES: usize = 256 << 10;

pub fn checked(mut acquire: Acquire, policy: &Policy) -> Result<Acquire, ErrorBody> {
    Directory::check(&acquire.cwd).map_err(ErrorBody::invalid)?;
    if acquire.sleep_after_ms == 0 && !acquire.keep_alive {
        return Err(ErrorBody::invalid("sleepAfterMs must be at least 1, unless keepAlive is set"));
    }
    check_spec(&acquire.spec).map_err(ErrorBody::invalid)?;
    let network = acquire.spec.network.unwrap_or(policy.network_for(&acquire));
    if !acquire.internet && network != Network::None {
        return Err(ErrorBody::invalid("the spec asks for a network, but `internet` is false")
            .with_hint("allow internet access, or ask for the network `none`"));
    }
    (acquire.spec.network, acquire.internet) = (Some(network), network != Network::None);
    let Owner { client, company_id, environment_id, run_id, issue_id, agent_id } =
        &mut acquire.owner;
    let owner = [client, company_id, environment_id, run_id, issue_id, agent_id];
    for text in owner.into_iter().chain([&mut acquire.name, &mut acquire.instance_type]).flatten() {
        *text = format!("{text:.MOST_CHARACTERS$}");
    }
    Ok(acquire)
}

fn check_spec(spec: &Spec) -> Result<(), String> {
    if serde_json::json!(spec).to_string().len() > MOST_SPEC_BYTES {
        return Err(format!(
            "the spec, with its variables, is over the limit of {MOST_SPEC_BYTES} bytes"
        ));
    }
    check_variables(&spec.env)?;
    if spec.env.contains_key(KEY_VARIABLE) {
        return Err(format!("the variable {KEY_VARIABLE} is the bridge's own; leave it out"));
    }
    if spec.memory_bytes == Some(0) || spec.milli_cpus == Some(0) {
        return Err("a limit on memory or CPUs must be above zero".into());
    }
    spec.mounts
        .iter()
        .flat_map(|mount| [&mount.host, &mount.inside])
        .try_for_each(|path| Directory::check(path))
}
