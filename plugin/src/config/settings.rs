//! The keys of a config. This one type both parses them and gives the manifest its schema.

use bridge_wire::egress::Egress;
use bridge_wire::lease::Isolation;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::agent_versions::AgentVersions;
use super::bridge_url::BridgeUrl;
use super::choices::{InstanceType, IsolationChoice, KeepSandbox, LifecycleMode, SessionStrategy};
use super::dollars::Dollars;
use super::lists::{AllowedHosts, Ports, ProtectedVariables};
use super::preview_hostname::PreviewHostname;
use super::size::Size;
use super::starting_point::{Script, Snapshot};
use super::values::{AbsolutePath, Flag, Millis, Secret, SleepAfter, Text};
use crate::wit::WhenIdle;

/// Each required key, a sound stand-in that lets the other keys be checked, and where to get it.
pub const REQUIRED: [(&str, &str, &str); 2] = [
    ("bridgeBaseUrl", "https://example.com", "enter the address of your bridge Worker"),
    ("bridgeAuthToken", "stand-in", "enter the Worker's BRIDGE_AUTH_TOKEN"),
];

/// The doc comment on each field is its description in the host's form. That form sorts keys by
/// their length and then by name, and shows each group where its first key falls.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Config {
    /// The address of your bridge Worker, such as https://sandbox-bridge.example.workers.dev.
    #[schemars(title = "Bridge URL")]
    pub bridge_base_url: BridgeUrl,

    /// The Worker's BRIDGE_AUTH_TOKEN. A pasted token is stored as a company secret.
    #[schemars(title = "Bridge token")]
    pub bridge_auth_token: Secret,

    /// Lets an agent's next run on an issue find what its last one installed. The sandbox saves its files and stops billing this long after a run. Left empty, it changes nothing.
    #[schemars(title = "Keep the sandbox between runs", with = "KeepSandbox", extend("x-paperclip-group" = "Sandbox"))]
    pub keep_sandbox: Option<KeepSandbox>,

    // The form has `keepSandbox` in place of these six.
    #[serde(default)]
    pub reuse_lease: Flag,
    pub when_idle: Option<WhenIdle>,
    #[serde(default)]
    pub keep_alive: Flag,
    #[serde(default)]
    pub sleep_after: SleepAfter,
    pub runner_lifecycle_mode: Option<LifecycleMode>,
    // The host lets a warm run idle for no less than a second.
    pub runner_idle_timeout_ms: Option<Millis<1000>>,

    /// Install Claude Code, Codex, opencode or Gemini CLI when a run first needs it and the image lacks it.
    #[serde(default = "on")]
    #[schemars(title = "Install agents", extend("x-paperclip-group" = "Sandbox"))]
    pub install_agents: Flag,

    /// Versions to install in place of the tested ones, as in claude@2.1.358 or codex-acp@2.13.0.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(title = "Agent versions", extend("x-paperclip-group" = "Sandbox"))]
    pub agent_versions: AgentVersions,

    /// The most that one run's sandbox may cost, by the bridge's estimate. Leave it empty for no limit.
    #[schemars(title = "Budget for a run (USD)", with = "Dollars", extend("x-paperclip-group" = "Sandbox"))]
    pub max_cost_usd: Option<Dollars>,

    /// The workspace inside the sandbox, as an absolute path.
    #[serde(default = "default_cwd")]
    #[schemars(title = "Workspace folder", extend("x-paperclip-group" = "Sandbox"))]
    pub requested_cwd: AbsolutePath,

    /// The container's size on Cloudflare. Leave it empty for the bridge's default.
    #[schemars(title = "Instance size", with = "InstanceType", extend("x-paperclip-group" = "Sandbox"))]
    pub instance_type: Option<InstanceType>,

    /// What confines commands on a local bridge. Left empty or auto, it is bubblewrap, or else Landlock. With none, commands can reach all that the bridge's user can.
    #[schemars(title = "Isolation", with = "IsolationChoice", extend("x-paperclip-group" = "Sandbox"))]
    pub isolation: Option<IsolationChoice>,

    /// The Docker or Podman image that a local bridge runs sandboxes in, such as node:24-trixie. Left empty, they have that machine's own programs.
    #[schemars(title = "Image", with = "Text", extend("x-paperclip-group" = "Sandbox"))]
    pub image: Option<Text>,

    /// The most that a sandbox's files may take on a local bridge, such as 20G. A sandbox that goes over is stopped, and its files are kept.
    #[schemars(title = "Disk limit", with = "Size", extend("x-paperclip-group" = "Sandbox"))]
    pub max_disk: Option<Size>,

    /// Record each step of the workspace outside the sandbox, so that it can be undone, and work outlasts a sandbox that is lost. The 0.1 and stock bridges keep none.
    #[serde(default = "on")]
    #[schemars(title = "History", extend("x-paperclip-group" = "Sandbox"))]
    pub history: Flag,

    /// The name of a snapshot that every sandbox starts from.
    #[schemars(title = "Snapshot", with = "Snapshot", extend("x-paperclip-group" = "Sandbox"))]
    pub snapshot: Option<Snapshot>,

    /// A shell script that installs what runs need. It runs once, and later sandboxes start from its result.
    #[schemars(title = "Set-up script", with = "Script", extend("x-paperclip-group" = "Sandbox"))]
    pub setup_script: Option<Script>,

    /// How long a command may run, unless the host sets its own limit.
    #[serde(default = "Millis::of::<300_000>")]
    #[schemars(title = "Command timeout (ms)", extend("x-paperclip-group" = "Sandbox"))]
    pub timeout_ms: Millis,

    /// Let commands reach the internet. A bridge that can't close the network refuses to turn it off.
    #[serde(default = "on")]
    #[schemars(title = "Internet access", extend("x-paperclip-group" = "Network"))]
    pub enable_internet: Flag,

    /// The only hosts that commands may reach: example.com, *.example.com, host:port, or a group such as npm, pypi, github or models. Leave it empty to allow all.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(title = "Allowed hosts", extend("x-paperclip-group" = "Network"))]
    pub allowed_hosts: AllowedHosts,

    /// Ports of a local bridge's machine that commands find on their own localhost, such as 5432 for a database.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(title = "Ports of the machine", extend("x-paperclip-group" = "Network"))]
    pub reach_ports: Ports,

    /// Variables whose values stay outside the sandbox, each with the hosts that may be sent it, as in ANTHROPIC_API_KEY=api.anthropic.com. Never enter a value here.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(title = "Protected variables", extend("x-paperclip-group" = "Network"))]
    pub protected_variables: ProtectedVariables,

    /// Let agents use the host's MCP tools and GitHub connection, whatever else the network allows.
    #[serde(default = "on")]
    #[schemars(title = "Host tools", extend("x-paperclip-group" = "Network"))]
    pub host_tools: Flag,

    /// Ports that get a preview URL, which commands find in EVERMORE_PREVIEW_URL_<PORT>.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(title = "Preview ports", extend("x-paperclip-group" = "Network"))]
    pub preview_ports: Ports,

    /// A domain whose subdomains all reach the bridge Worker, such as example-previews.com.
    #[schemars(title = "Preview hostname", with = "PreviewHostname", extend("x-paperclip-group" = "Network"))]
    pub preview_hostname: Option<PreviewHostname>,

    /// How long the bridge may be silent before reconnecting. It never limits a command.
    #[serde(default = "Millis::of::<30_000>")]
    #[schemars(title = "Bridge request timeout (ms)", extend("x-paperclip-group" = "Network"))]
    pub bridge_request_timeout_ms: Millis,

    /// The id of a service token, if the bridge is behind Cloudflare Access.
    #[schemars(title = "Access client ID", with = "Text", extend("x-paperclip-group" = "Network"))]
    pub access_client_id: Option<Text>,

    /// That service token's secret. A pasted one is stored as a company secret.
    #[schemars(title = "Access client secret", with = "Secret", extend("x-paperclip-group" = "Network"))]
    pub access_client_secret: Option<Secret>,

    /// Whether a 0.1 bridge runs commands in a named session or in its default one.
    #[serde(default)]
    #[schemars(title = "Session strategy", extend("x-paperclip-group" = "Compatibility"))]
    pub session_strategy: SessionStrategy,

    /// The session's name on a 0.1 bridge, and a label for commands on the current one.
    #[serde(default = "default_session")]
    #[schemars(title = "Session ID", extend("x-paperclip-group" = "Compatibility"))]
    pub session_id: Text,

    /// Write lease ids in lower case, with only letters, digits and hyphens.
    #[serde(default = "on")]
    #[schemars(title = "Normalize ids", extend("x-paperclip-group" = "Compatibility"))]
    pub normalize_id: Flag,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn on() -> Flag {
    Flag(true)
}

fn default_cwd() -> AbsolutePath {
    AbsolutePath("/workspace/evermore".into())
}

fn default_session() -> Text {
    Text("evermore".into())
}

impl Config {
    /// The policy for outbound traffic, if the config asks for one.
    pub fn egress(&self) -> Option<Egress> {
        let allowed = Some(self.allowed_hosts.hosts.clone()).filter(|hosts| !hosts.is_empty());
        Egress::new(allowed, self.protected_variables.0.clone())
    }

    /// None leaves it to the bridge.
    pub fn named_isolation(&self) -> Option<Isolation> {
        self.isolation.as_ref()?.named()
    }

    pub fn disk_bytes(&self) -> Option<u64> {
        self.max_disk.map(|size| size.bytes)
    }

    /// Whether it asks for sleep, which a bridge must then be able to give.
    pub fn sleeps(&self) -> bool {
        self.when_idle == Some(WhenIdle::Sleep)
    }

    /// See WIT's `run-terms`. `keepSandbox` promises a time, where `whenIdle` alone sleeps at a release.
    pub fn stays_awake_ms(&self) -> Option<u64> {
        let promised = self.keep_sandbox.as_ref().map_or(0, |_| self.sleep_after.millis());
        self.sleeps().then_some(promised)
    }

    pub fn budget_nano_usd(&self) -> Option<u64> {
        self.max_cost_usd.map(|budget| budget.nano_usd)
    }

    /// None unless `previewHostname` is a domain.
    pub fn preview_domain(&self) -> Option<String> {
        self.preview_hostname.as_ref()?.domain()
    }

    /// `text` without this config's secrets, which a server's error may have echoed.
    pub fn redact(&self, text: &str) -> String {
        let secrets = [Some(&self.bridge_auth_token), self.access_client_secret.as_ref()];
        secrets
            .into_iter()
            .flatten()
            .fold(text.to_owned(), |text, secret| secret.remove_from(&text))
    }
}
