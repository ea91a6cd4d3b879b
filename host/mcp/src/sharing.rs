//! The tools that open a sandbox to a browser, close it to the network, copy it and end it.

use anyhow::Result;
use bridge_wire::egress::{first_beyond, parse_hosts};
use host_sandbox::Closed;
use host_sandbox::words::refusal;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::tool::{Call, Effect, Tool};

/// Gives a URL at which the user's browser can open a port of the sandbox. `start` the server first.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Expose {
    port: u16,
}

/// Narrows the hosts that this sandbox and its later forks may reach: say, once its dependencies are installed.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RestrictNetwork {
    /// Some of those that it may reach now; none closes the network.
    allowed_hosts: Vec<String>,
}

/// Saves the sandbox's files under a name, from which the user can start later sandboxes.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Snapshot {
    /// Letters, digits, `.`, `-` and `_`.
    name: String,
}

/// Makes another sandbox with the same files, to try something in, and gives its name.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Fork {
    /// Give it the workspace as it was after this step from `history`.
    at: Option<u64>,
}

/// Ends a sandbox. Work that was never pulled is saved for the user. The main one starts afresh when it is next used.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Destroy {
    /// A name from `fork`, or `main`.
    sandbox: String,
}

impl Tool for Expose {
    const NAME: &str = "expose";
    const EFFECT: Effect = Effect::Additive;

    async fn call(self, call: &Call) -> Result<String> {
        let sandbox = call.sandbox().await?;
        Ok(sandbox.environment().expose(sandbox.lease(), self.port, None).await?.url)
    }
}

impl Tool for RestrictNetwork {
    const NAME: &str = "restrict_network";
    const EFFECT: Effect = Effect::Destructive;

    async fn call(self, call: &Call) -> Result<String> {
        let parse = |list: &[String]| {
            parse_hosts(&list.join("\n")).map_err(|fault| refusal(fault, "give host names"))
        };
        let wanted = parse(&self.allowed_hosts)?;
        let sandbox = call.sandbox().await?;
        let environment = sandbox.environment();
        let lease = sandbox.lease();
        let now = environment.traffic(lease).await?.allowed_hosts;
        if let Some(host) = first_beyond(&wanted, &parse(&now)?) {
            let hint =
                format!("only the user can allow more; it may now reach [{}]", now.join(", "));
            return Err(refusal(format!("the sandbox may not reach {host}"), hint));
        }
        let hosts =
            environment.change_network(lease, &self.allowed_hosts, true).await?.allowed_hosts;
        Ok(format!("it may now reach [{}]", hosts.join(", ")))
    }
}

impl Tool for Snapshot {
    const NAME: &str = "snapshot";
    const EFFECT: Effect = Effect::Additive;

    async fn call(self, call: &Call) -> Result<String> {
        let sandbox = call.sandbox().await?;
        let name = sandbox.snapshot(&self.name).await?.name;
        Ok(format!("saved; the user starts a sandbox from it with `--from {name}`"))
    }
}

impl Tool for Fork {
    const NAME: &str = "fork";
    const EFFECT: Effect = Effect::Additive;

    async fn call(self, call: &Call) -> Result<String> {
        let name = call.sandboxes.fork(call.sandbox().await?, self.at).await?;
        Ok(format!("made {name}; give that name to a tool as `sandbox`"))
    }
}

impl Tool for Destroy {
    const NAME: &str = "destroy";
    const EFFECT: Effect = Effect::Destructive;
    const WORKS_IN_A_SANDBOX: bool = false;

    async fn call(self, call: &Call) -> Result<String> {
        let (closed, note) = call.sandboxes.destroy(self.sandbox.clone()).await?;
        let state = if matches!(closed, Closed::Asleep(_)) { "is out of use" } else { "has ended" };
        let note = note.map(|note| format!("; tell the user that {note}")).unwrap_or_default();
        Ok(format!("{} {state}{note}", self.sandbox))
    }
}
