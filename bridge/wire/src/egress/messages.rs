//! The messages about allowed hosts and protected variables.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// The header by which the start of a command hands its [`Secret`]s to the bridge, as base64 of a
/// JSON array. It never reaches the sandbox, and Cloudflare's logs redact a header of such a name.
pub const SECRETS_HEADER: &str = "evermore-secrets";

/// `example.com`, `*.example.com` or `*`, with or without a port.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct HostPattern(pub String);

/// A sandbox's policy for outbound traffic.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Egress {
    /// Everything else is closed, the hosts of a protected variable too.
    pub allowed_hosts: Vec<HostPattern>,
    /// Each protected variable's name, and the hosts that may be sent its value.
    pub protected: BTreeMap<String, Vec<HostPattern>>,
}

/// One value of a protected variable, and what commands have in its place.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Secret {
    pub name: String,
    pub placeholder: String,
    pub value: String,
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Secret({})", self.name)
    }
}

/// A connection or a request that a sandbox wants to make.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Outbound {
    /// Where it would go: the name that the certificate there is checked against, or an address.
    pub host: String,
    pub port: u16,
    /// Whether it would go over HTTPS that the bridge verifies.
    pub secure: bool,
    /// A request's headers, `Host` among them; none for a tunnel.
    pub headers: Vec<(String, String)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "verdict", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Verdict {
    Allowed {
        /// The request's headers, with secrets in place of their placeholders.
        headers: Vec<(String, String)>,
        /// A variable is protected for this host, so a tunnel to it must be decrypted.
        decrypts: bool,
        /// This very name is listed, so it may lead to a loopback, private or link-local address.
        may_be_private: bool,
    },
    /// `message` names the host and says how to allow it. It is the body of a 403.
    Blocked { message: String },
}

/// The body of `POST …/network`. `close` empties the list before `allow` is added to it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Change {
    pub allow: Vec<HostPattern>,
    pub close: bool,
}

/// The reply to `GET …/network` and to a [`Change`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NetworkReport {
    pub egress: Egress,
    pub asked: Vec<Asked>,
    /// How many requests were for hosts that the list had no room for.
    pub unlisted: u64,
}

/// How often a sandbox has asked for one host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Asked {
    pub host: String,
    pub port: u16,
    pub allowed: u64,
    pub blocked: u64,
}

/// Both bridges' one decision about outbound traffic.
pub fn decide(_egress: &Egress, _secrets: &[Secret], outbound: &Outbound) -> Verdict {
    Verdict::Blocked { message: format!("{} is not among this sandbox's allowed hosts", outbound.host) }
}
