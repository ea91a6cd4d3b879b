//! The command with which the host starts an agent, and what is changed in it.

use base64::prelude::*;
use host_sandbox::{Command, Result};
use serde_json::{Map, Value};

use super::git;
use super::route::{Configs, Route};
use super::run::Run;
use super::variables::{HostApi, Variables, of_host};

/// Whether it starts an agent of the engine `cli`, which alone is told how to reach the host's API.
pub fn is_of_cli(command: &Command) -> bool {
    !command.control_traffic
        && ["API_BRIDGE_MODE", "RUN_ID"].iter().all(|name| of_host(&command.env, name).is_some())
}

impl Run {
    pub(super) async fn prepare_launch(&self, variables: &mut Variables) -> Result<()> {
        git::mend_identity(variables);
        // The host's own build of Codex's adapter reads this. Ours would open the network anyway.
        if of_host(variables, "CODEX_ACP_NETWORK_ACCESS") == Some("false") {
            variables.insert(0, ("INITIAL_AGENT_MODE".into(), "agent".into()));
        }
        self.route_tools(variables).await?;
        let api = of_host(variables, "API_URL").zip(of_host(variables, "API_KEY"));
        self.notes().api = api.map(|(url, key)| HostApi { url: url.into(), key: key.into() });
        self.note_launch();
        Ok(())
    }

    pub(super) fn note_launch(&self) {
        let mut notes = self.notes();
        notes.was_launched = true;
        notes.copy_back = None;
        notes.settled = None;
    }

    /// The same for an agent of the engine `acp`, whose launch is base64 of JSON with an `env`.
    pub(super) async fn prepare_packed_launch(&self, packed: &str) -> Result<String> {
        let Some((mut launch, mut variables)) = unpack(packed) else { return Ok(packed.into()) };
        self.prepare_launch(&mut variables).await?;
        // A login shell would take PATH back to the system's, and every command has the profiles' variables.
        if let Some(option) = launch.get_mut("args").and_then(|args| args.get_mut(0))
            && option == "-lc"
        {
            *option = "-c".into();
        }
        launch.insert("env".into(), Value::from_iter(variables));
        Ok(BASE64_STANDARD.encode(Value::Object(launch).to_string()))
    }

    /// Opens the route to the host's tools, and points an agent's variables at it.
    async fn route_tools(&self, variables: &mut Variables) -> Result<()> {
        let host = of_host(variables, "GITHUB_BROKER_URL");
        let Some((host, launchers)) = host.zip(of_host(variables, "GITHUB_LAUNCHER_DIR")) else {
            return Ok(());
        };
        if self.terms().await?.carries_host_tools && self.notes().route.is_none() {
            let configs = Configs::OfAdapters(format!("{launchers}/../.."));
            let route = Route::open(&self.environment, &self.lease, host, configs).await;
            self.notes().route = route;
        }
        self.notes().route.iter().for_each(|route| route.reroute_variables(variables));
        Ok(())
    }
}

fn unpack(packed: &str) -> Option<(Map<String, Value>, Variables)> {
    let launch: Map<_, _> = serde_json::from_slice(&BASE64_STANDARD.decode(packed).ok()?).ok()?;
    let pair = |(name, value): (&String, &Value)| Some((name.clone(), value.as_str()?.to_owned()));
    let variables = launch.get("env")?.as_object()?.iter().filter_map(pair).collect();
    Some((launch, variables))
}
