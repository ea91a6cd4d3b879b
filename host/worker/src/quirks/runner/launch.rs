//! The start of the Runner's daemon. Codex gives its shell only the few variables that the host lists.

use host_sandbox::{Command, Console, Error, Result};

use crate::quirks::commands::Handling;
use crate::quirks::git;
use crate::quirks::route::{Configs, Route};
use crate::quirks::run::Run;
use crate::quirks::variables::{Variables, of_host};

impl Run {
    /// The host also starts a daemon again whenever it takes one for dead, even after its run.
    pub(in crate::quirks) async fn before_daemon(&self, start: &mut Command) -> Result<Handling> {
        git::mend_identity(&mut start.env);
        let launchers = of_host(&start.env, "GITHUB_LAUNCHER_DIR").map(String::from);
        match self.make_way(&start.argv, launchers.as_deref()).await?.trim() {
            "running" => return self.go_on_with_daemon(&start.argv).await,
            // The host wants it only to take the session's checkpoint.
            "over" => return Ok(Handling::Execute),
            "taken" => return Err(failure("a later run's daemon has taken this one's place")),
            _ => {}
        }
        if let Some(launchers) = launchers {
            self.pass_on_variables(&launchers, &start.env).await?;
        }
        self.route_gateway(&mut start.env).await?;
        // A spent budget refuses a launch. But a daemon that starts again only reports that the
        // turn has failed, and without that report the host copies nothing back.
        let is_first = !self.notes().was_launched;
        self.note_launch();
        Ok(if is_first { Handling::Launch } else { Handling::Execute })
    }

    /// Gives the word that `port.sh` prints.
    async fn make_way(&self, argv: &[String], launchers: Option<&str>) -> Result<String> {
        let [identity, nonce] = [4, 5].map(|at| argv.get(at).map_or("", String::as_str));
        let path = option_in(argv, "--listen-path").unwrap_or_default();
        let script = ["sh", "-ec", include_str!("port.sh"), "sh", launchers.unwrap_or(".")];
        let command = Command::new(script.into_iter().chain([identity, nonce, path]));
        let command = Command { control_traffic: true, ..command };
        let output = self.environment.output(&self.lease, &command, b"").await?;
        Ok(String::from_utf8_lossy(&output.stdout).into())
    }

    /// The host could not ask about its daemon for a moment, as when the worker was restarted. It
    /// takes a new connection for the sign that another has started, so the old one is cut.
    async fn go_on_with_daemon(&self, argv: &[String]) -> Result<Handling> {
        if let Some(port) = option_in(argv, "--listen-port").and_then(|port| port.parse().ok()) {
            self.environment.revoke(&self.lease, port).await?;
        }
        Ok(Handling::Answer(String::new()))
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
            failure("the sandbox's variables could not be saved for the agent's shell, as when its disk is full")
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

fn option_in<'a>(argv: &'a [String], name: &str) -> Option<&'a str> {
    argv.iter().skip_while(|word| *word != name).nth(1).map(String::as_str)
}

fn failure(cause: &str) -> Error {
    Error::other("launch_failed", cause)
}
