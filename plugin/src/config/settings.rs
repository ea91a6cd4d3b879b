//! The keys of a config. This one type both parses them and gives the manifest its schema.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::bridge_url::BridgeUrl;
use super::values::{
    AbsolutePath, Flag, InstanceType, Millis, Secret, SessionStrategy, SleepAfter, Text,
};

/// The doc comment on each field is its description in the host's form.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Config {
    /// The address of your bridge Worker, such as https://sandbox-bridge.example.workers.dev.
    #[schemars(title = "Bridge URL")]
    pub bridge_base_url: BridgeUrl,

    /// The Worker's BRIDGE_AUTH_TOKEN. A pasted token is stored as a company secret.
    #[schemars(title = "Bridge token")]
    pub bridge_auth_token: Secret,

    /// Keep an agent's sandbox and its files between runs. Needs Keep alive.
    #[serde(default)]
    #[schemars(title = "Reuse lease", extend("x-paperclip-group" = "Lifetime"))]
    pub reuse_lease: Flag,

    /// Don't end the sandbox for being idle. It bills until the run ends or the bridge's idle limit.
    #[serde(default)]
    #[schemars(title = "Keep alive", extend("x-paperclip-group" = "Lifetime"))]
    pub keep_alive: Flag,

    /// How long an idle sandbox lasts, as 30s, 10m or 1h. Ignored with Keep alive.
    #[serde(default)]
    #[schemars(title = "Sleep after", extend("x-paperclip-group" = "Lifetime"))]
    pub sleep_after: SleepAfter,

    /// The workspace inside the sandbox, as an absolute path.
    #[serde(default = "default_cwd")]
    #[schemars(title = "Workspace folder", extend("x-paperclip-group" = "Sandbox"))]
    pub requested_cwd: AbsolutePath,

    /// The container's size on Cloudflare. Leave it empty for the bridge's default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(title = "Instance size", with = "InstanceType", extend("x-paperclip-group" = "Sandbox"))]
    pub instance_type: Option<InstanceType>,

    /// Let commands reach the internet. A bridge that can't close the network refuses to turn it off.
    #[serde(default = "on")]
    #[schemars(title = "Internet access", extend("x-paperclip-group" = "Sandbox"))]
    pub enable_internet: Flag,

    /// How long a command may run, unless the host sets its own limit.
    #[serde(default = "Millis::of::<300_000>")]
    #[schemars(title = "Command timeout (ms)", extend("x-paperclip-group" = "Timeouts"))]
    pub timeout_ms: Millis,

    /// How long the bridge may be silent before reconnecting. It never limits a command.
    #[serde(default = "Millis::of::<30_000>")]
    #[schemars(title = "Bridge request timeout (ms)", extend("x-paperclip-group" = "Timeouts"))]
    pub bridge_request_timeout_ms: Millis,

    /// The id of a service token, if the bridge is behind Cloudflare Access.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(title = "Access client ID", with = "Text", extend("x-paperclip-group" = "Cloudflare Access"))]
    pub access_client_id: Option<Text>,

    /// That service token's secret. A pasted one is stored as a company secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(title = "Access client secret", with = "Secret", extend("x-paperclip-group" = "Cloudflare Access"))]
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

    /// Reserved for preview URLs. It has no effect.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(title = "Preview hostname", with = "Text", extend("x-paperclip-group" = "Compatibility"))]
    pub preview_hostname: Option<Text>,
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
    /// `text` without this config's secrets, which a server's error may have echoed.
    pub fn redact(&self, text: &str) -> String {
        let secrets = [Some(&self.bridge_auth_token), self.access_client_secret.as_ref()];
        secrets
            .into_iter()
            .flatten()
            .fold(text.to_owned(), |text, secret| secret.remove_from(&text))
    }
}
