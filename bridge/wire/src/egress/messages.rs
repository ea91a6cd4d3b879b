//! The messages about allowed hosts and protected variables.

use serde::{Deserialize, Serialize};

use super::host::canonical_host;
use super::pattern::HostPattern;
use super::policy::Egress;

const MOST_ASKED: usize = 200;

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
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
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
    /// Variables to protect from now on, each for these hosts in place of any that it had.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub protect: Vec<(String, Vec<HostPattern>)>,
}

/// The reply to `GET …/network` and to a [`Change`]. A lease's record stores it too.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NetworkReport {
    pub egress: Egress,
    pub asked: Vec<Asked>,
    /// How many requests were for hosts that the list had no room for.
    pub unlisted: u64,
}

impl NetworkReport {
    pub fn new(egress: Egress) -> Self {
        Self { egress, asked: Vec::new(), unlisted: 0 }
    }

    /// Says whether the host is new.
    pub fn count(&mut self, host: &str, port: u16, allowed: bool) -> bool {
        let blocked = u64::from(!allowed);
        self.add(&Asked { host: host.into(), port, allowed: 1 - blocked, blocked })
    }

    /// The same for many requests. A sandbox chooses the name, and a person's terminal shows it.
    pub fn add(&mut self, more: &Asked) -> bool {
        let host = canonical_host(&more.host);
        let port = more.port;
        let known =
            self.asked.iter().position(|it| Some(&it.host) == host.as_ref() && it.port == port);
        let Some(host) = host.filter(|_| known.is_some() || self.asked.len() < MOST_ASKED) else {
            self.unlisted += more.allowed + more.blocked;
            return false;
        };
        let index = known.unwrap_or_else(|| {
            self.asked.push(Asked { host, port, allowed: 0, blocked: 0 });
            self.asked.len() - 1
        });
        self.asked[index].allowed += more.allowed;
        self.asked[index].blocked += more.blocked;
        known.is_none()
    }
}

/// How often a sandbox has asked for one host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct Asked {
    pub host: String,
    pub port: u16,
    pub allowed: u64,
    pub blocked: u64,
}
