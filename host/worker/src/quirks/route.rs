//! The route by which an agent reaches the host's MCP servers and GitHub credentials.
//!
//! The host names them by its own address, which a sandbox may have no way to. So `relay.js` listens
//! in the sandbox, and writes each request to its stdout. The worker makes it, if it is for one of
//! those paths, and writes the response to its stdin.

use bridge_wire::command::MAX_TIMEOUT_MS;
use host_sandbox::{Command, Console, Environment, Lease, Severity};
use serde::Serialize;
use serde_json::json;
use tokio::sync::oneshot;

use super::relay::{GATEWAYS, Listening, MOST_BYTES, PATHS, Relay};
use super::variables::Variables;

/// The relay runs for as long as this exists.
pub struct Route {
    /// The host's address, as it gives that to agents.
    host: String,
    relay: String,
    servers: Vec<String>,
    _open: oneshot::Sender<()>,
}

/// The agent's config files, which the relay reroutes too.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Configs {
    /// The folder that has a folder for each adapter.
    OfAdapters(String),
    /// The one file of Codex on the Runner.
    OfRunner(String),
}

impl Route {
    pub async fn open(
        environment: &Environment,
        lease: &Lease,
        host: &str,
        configs: Configs,
    ) -> Option<Self> {
        let terms =
            json!({ "host": host, "configs": configs, "mostBytes": MOST_BYTES }).to_string();
        let command = Command {
            timeout_ms: Some(MAX_TIMEOUT_MS),
            control_traffic: true,
            ..Command::new(["node", "--input-type=module", "-e", include_str!("relay.js"), &terms])
        };
        let (console, peer, input) = Console::streaming();
        let (open, closed) = oneshot::channel();
        let (tell_start, start) = oneshot::channel();
        let own_environment = environment.clone();
        let own_lease = lease.clone();
        let relay = Relay::new(host, input)?;
        tokio::spawn(async move {
            let carry = async {
                tokio::select! {
                    () = relay.serve(peer, tell_start) => {}
                    // The relay exits at the end of its input.
                    _ = closed => {}
                }
            };
            _ = tokio::join!(own_environment.execute(&own_lease, &command, console), carry);
        });
        let Ok(Listening { port, servers }) = start.await else {
            let message = format!(
                "the host's tools may be out of reach on lease {}, where node did not start their relay",
                lease.id
            );
            environment.log(Severity::Warning, &message);
            return None;
        };
        let relay = format!("http://127.0.0.1:{port}");
        Some(Self { host: host.into(), relay, servers, _open: open })
    }

    pub fn reroute_variables(&self, variables: &mut Variables) {
        for (name, value) in variables {
            let is_base = name.ends_with("_GITHUB_BROKER_URL");
            *value = if is_base { self.relay.clone() } else { self.reroute(value) };
        }
    }

    /// `text` with the relay's address in each URL that the route serves.
    pub fn reroute(&self, text: &str) -> String {
        let Self { host, relay, .. } = self;
        let reroute =
            |text: String, path| text.replace(&format!("{host}{path}"), &format!("{relay}{path}"));
        PATHS.into_iter().chain([GATEWAYS]).fold(text.into(), reroute)
    }

    /// In place of skipping Claude Code's prompts, the host lists the tools that need none, and
    /// leaves out those of its own servers. The list is in an argument, or in a script.
    pub fn permit_tools(&self, argv: &mut [String]) {
        const OPTION: &str = "--allowedTools";
        let rule = |name: &String| {
            let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
            format!("mcp__{name} ")
        };
        let rules = String::from_iter(self.servers.iter().map(rule));
        match argv.iter().position(|word| word == OPTION) {
            Some(at) => {
                argv[at + 1..].iter_mut().take(1).for_each(|list| list.insert_str(0, &rules))
            }
            None => argv.iter_mut().for_each(|script| {
                *script =
                    script.replacen(&format!("'{OPTION}' '"), &format!("'{OPTION}' '{rules}"), 1)
            }),
        }
    }
}
