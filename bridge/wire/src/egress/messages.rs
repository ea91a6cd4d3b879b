//! The messages about allowed hosts and protected variables.

use serde::{Deserialize, Serialize};

use super::pattern::HostPattern;
use super::policy::Egress;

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
