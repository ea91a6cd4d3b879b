//! `--name`: going on in the sandbox that an earlier server left under that name.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use bridge_wire::snapshot::script_digest;
use host_harness::{Environment, ErrorKind, Grant, Spec, Tenure};
use serde_json::{Value, json};

use crate::cli::print::{self, refusal};
use crate::cli::shape::overlay::{SETUP_SCRIPT, SNAPSHOT, WHEN_IDLE, budget_of};
use crate::cli::target::{SLOW_CALL, Target};

/// The keys of a config that decide what a sandbox is, what it may reach and what keeps its files.
const SHAPING_KEYS: [&str; 9] = [
    WHEN_IDLE,
    SNAPSHOT,
    SETUP_SCRIPT,
    "allowedHosts",
    "enableInternet",
    "instanceType",
    "previewPorts",
    "protectedVariables",
    "requestedCwd",
];

/// The run id that marks a sandbox as made within these bounds. It is listed, so the values of
/// variables have no part in it.
pub fn run_id(spec: &Spec, config: &Value, folder: Option<&Path>) -> String {
    let Spec { image, mounts, network, memory_bytes, milli_cpus, env } = spec;
    let mounts: Vec<_> = mounts.iter().map(|it| (&it.host, &it.inside, it.writable)).collect();
    let bounds = json!([
        (image, mounts, network.map(|it| it.as_str()), memory_bytes, milli_cpus),
        env.iter().map(|(name, _)| name).collect::<BTreeSet<_>>(),
        SHAPING_KEYS.map(|key| &config[key]),
        budget_of(config).is_some(),
        folder.map(Path::to_string_lossy),
    ]);
    format!("mcp-{:.12}", script_digest(&bounds.to_string()))
}

/// Resumes the lease called `name`. None if there is none, so that one can be made.
pub async fn resume(
    target: &Target,
    name: &str,
    run_id: &str,
) -> Result<Option<(Environment, Grant)>> {
    let details = match target.environment().details(name).await {
        Err(error) if matches!(error.kind, ErrorKind::LeaseLost | ErrorKind::Unsupported) => {
            return Ok(None);
        }
        details => details?,
    };
    let entry = &details.entry;
    if entry.lease.id != name || entry.end_reason.is_some() {
        return Ok(None);
    }
    if entry.owner.run_id.as_deref() != Some(run_id) {
        return Err(refusal(
            format!("there is a lease called {name} already, which was made with other options"),
            format!(
                "tell the user, who can give this server those options or another --name, or end the lease with `host-harness lease destroy {name}`"
            ),
        ));
    }
    if let Some(held_until) = details.holders.iter().filter_map(|it| it.held_until).max() {
        return Err(refusal(
            format!("another server is using the lease {name}"),
            format!(
                "tell the user, who can close that server or give this one another --name; if it was killed, its hold lapses {}",
                print::until(held_until)
            ),
        ));
    }
    let environment = target.for_existing(Some(&details))?.environment();
    let patient = environment.clone().limited_to(SLOW_CALL);
    Ok(Some((environment, patient.resume(&entry.lease, Tenure::Held).await?)))
}
