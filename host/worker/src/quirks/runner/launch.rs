//! The start of the Runner's daemon. Codex gives its shell only the few variables that the host lists.

use host_sandbox::{Command, Console, Error, Result};

use crate::quirks::git;
use crate::quirks::route::{Configs, Route};
use crate::quirks::run::Run;
use crate::quirks::variables::{Variables, of_host};

impl Run {
    pub(in crate::quirks) async fn prepare_daemon(&self, variables: &mut Variables) -> Result<()> {
        git::mend_identity(variables);
        if let Some(launchers) = of_host(variables, "GITHUB_LAUNCHER_DIR") {
            self.pass_on_variables(launchers, variables).await?;
        }
        self.route_gateway(variables).await?;
        self.note_launch();
        Ok(())
    }

    /// For a follow-up, for which a host may go on with the last run's daemon and start none. The
    /// bridge must still hear that an agent is at work.
    pub async fn before_dialling(&self) -> Result<()> {
        if self.lease.metadata_json()["resumedLease"] != true || self.notes().was_launched {
            return Ok(());
        }
        let nothing = Command { control_traffic: true, ..Command::new(["true"]) };
        let (console, _peer) = Console::with_input(String::new());
        self.environment.launch(&self.lease, &nothing, console).await?;
        self.note_launch();
        Ok(())
    }

    /// The shell gets the sandbox's own variables, and the placeholders of the agent's protected ones.
    async fn pass_on_variables(&self, launchers: &str, variables: &Variables) -> Result<()> {
        let names = &self.terms().await?.protected;
        let (protected, hosts): (Vec<_>, Vec<_>) =
            variables.iter().cloned().partition(|(name, _)| names.contains(name));
        let script = ["sh", "-ec", include_str!("shell.sh"), "sh", launchers].map(String::from);
        let left_to_host = hosts.into_iter().map(|(name, _)| name).filter(|name| name != "HOME");
        let command =
            Command { env: protected, ..Command::new(script.into_iter().chain(left_to_host)) };
        self.output_of(command).await.map(drop).ok_or_else(|| {
            let message = "the sandbox's variables could not be saved for the agent's shell, as when its disk is full";
            Error::other("launch_failed", message)
        })
    }

    /// The host serves GitHub credentials in the sandbox by itself, but not the MCP gateway of its apps.
    async fn route_gateway(&self, variables: &mut Variables) -> Result<()> {
        let url = of_host(variables, "NATIVE_MCP_URL").and_then(|url| url.split_once("/mcp/"));
        let home = variables.iter().find(|(name, _)| name == "CODEX_HOME");
        let Some(((host, _), (_, home))) = url.zip(home) else { return Ok(()) };
        if self.terms().await?.carries_host_tools {
            let configs = Configs::OfRunner(format!("{home}/config.toml"));
            let route = Route::open(&self.environment, &self.lease, host, configs).await;
            if let Some(route) = &route {
                variables.iter_mut().for_each(|(_, value)| *value = route.reroute(value));
            }
            self.notes().route = route;
        }
        Ok(())
    }
}
