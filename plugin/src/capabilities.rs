//! Refusing what a bridge can't do. One that lacks a capability would ignore the request for it.

use bridge_wire::lease::capability;

use crate::call::Call;
use crate::dialect;
use crate::error::{Error, Kind, Result, one_line};
use crate::link::RetryLimit;
use crate::types::description::Description;
use crate::types::lease::Lease;

/// Asks the bridge what it is, and fails unless it lists all of `needs`.
pub async fn require(call: &Call<'_>, needs: &[&str]) -> Result<Description> {
    let (_, bridge) = dialect::detect(call, RetryLimit::FIRST_CONTACT).await?;
    check(&bridge, needs).map(|()| bridge)
}

/// Asks only if the lease doesn't name the capability, since its bridge may have been upgraded.
pub async fn require_for(call: &Call<'_>, lease: &Lease, need: &str) -> Result<()> {
    if lease.can(need) { Ok(()) } else { require(call, &[need]).await.map(drop) }
}

pub fn check(bridge: &Description, needs: &[&str]) -> Result<()> {
    let Some(&lacking) =
        needs.iter().find(|need| !bridge.capabilities.iter().any(|it| it == *need))
    else {
        return Ok(());
    };
    // Any current bridge has some of these, and only a local one has the others.
    let (what, is_local_only) = match lacking {
        capability::IMAGE => ("give a sandbox an image of your choice", true),
        capability::MOUNTS => ("give a sandbox folders of its machine", true),
        capability::SHARED_NETWORK => ("give a sandbox a shared network", true),
        capability::PRIVATE_NETWORK => ("give a sandbox a private network", true),
        capability::CLOSED_NETWORK => ("give a sandbox a closed network", true),
        capability::MEMORY_LIMIT => ("give a sandbox a limit on memory", true),
        capability::CPU_LIMIT => ("give a sandbox a limit on CPUs", true),
        capability::ENVIRONMENT => ("give a sandbox variables for all its commands", true),
        capability::SLEEP => ("put a sandbox to sleep (whenIdle)", false),
        capability::SNAPSHOTS => ("make or use snapshots (snapshot, setupScript) and forks", false),
        capability::PORTS => ("connect to a sandbox's ports", false),
        capability::PREVIEWS => ("give a port a preview URL (previewPorts)", false),
        capability::EGRESS => ("enforce allowedHosts or protectedVariables", false),
        capability::USAGE => ("count what sandboxes cost, or enforce a budget (maxCostUsd)", false),
        capability::AGENTS => ("install a version of an agent (agentVersions)", false),
        other => (other, false),
    };
    let message = format!("this {} bridge can't {what}", one_line(&bridge.kind));
    let hint = match bridge.kind.as_str() {
        "local" => {
            "that takes a current local bridge with bubblewrap; a background bridge of an earlier version exits once its last lease has ended"
        }
        _ if is_local_only => {
            "leave it out, or use the local bridge: a config with no bridgeBaseUrl means that one"
        }
        _ => {
            "leave it out, or deploy the current bridge: `host-harness init DIR` writes it and prints the steps"
        }
    };
    Err(Error::new(Kind::Unsupported, "unsupported", message).with_hint(hint))
}
