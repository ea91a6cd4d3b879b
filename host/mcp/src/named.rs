//! `--name`: going on in the sandbox that an earlier server left under that name.

use std::path::Path;

use anyhow::Result;
use bridge_wire::snapshot::script_digest;
use host_sandbox::words::{refusal, until};
use host_sandbox::{Assessment, Environment, LeaseRequest, Sandbox};
use serde_json::json;

/// The run id that marks a sandbox as made within these bounds.
pub fn run_id(assessment: &Assessment, folder: Option<&Path>) -> String {
    let folder = json!(folder.map(Path::to_string_lossy));
    format!("mcp-{:.12}", script_digest(&format!("[{},{folder}]", assessment.bounds)))
}

/// Resumes the lease that the request names. None if there is none, so that one can be made.
pub async fn resume(environment: &Environment, request: &LeaseRequest) -> Result<Option<Sandbox>> {
    let Some(name) = &request.name else { return Ok(None) };
    let Some(view) = environment.show_if_known(name).await? else { return Ok(None) };
    if view.lease.id != *name || view.end_reason.is_some() {
        return Ok(None);
    }
    if view.owner.run_id.as_ref() != Some(&request.run_id) {
        return Err(refusal(
            format!("there is a lease called {name} already, which was made with other options"),
            format!(
                "tell the user, who can give this server those options or another --name, or end the lease with `host-harness lease destroy {name}`"
            ),
        ));
    }
    if let Some(held_until) = view.held_until() {
        return Err(refusal(
            format!("another server is using the lease {name}"),
            format!(
                "tell the user, who can close that server or give this one another --name; if it was killed, its hold lapses {}",
                until(held_until)
            ),
        ));
    }
    Ok(Some(Sandbox::resume(environment, &view.lease, request).await?))
}
