//! One item of a list of hosts.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::host::{address_of, canonical_host, split_port};

/// `example.com`, `*.example.com`, an address or `*`, with or without a port.
///
/// `*.example.com` covers subdomains at any depth, and not `example.com` itself. No port means 80
/// and 443, except that `*` means every port.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS), ts(type = "string"))]
pub struct HostPattern {
    host: String,
    port: Option<u16>,
}

impl HostPattern {
    /// `*`.
    pub fn any() -> Self {
        Self { host: "*".into(), port: None }
    }

    /// One port of the loopback of the bridge's machine.
    pub fn localhost(port: u16) -> Self {
        Self { host: "localhost".into(), port: Some(port) }
    }

    /// The part before the port.
    pub fn host(&self) -> &str {
        &self.host
    }

    pub fn port(&self) -> Option<u16> {
        self.port
    }

    /// `host` must be [canonical](canonical_host).
    pub fn covers(&self, host: &str, port: u16) -> bool {
        let has_port = match self.port {
            Some(own) => own == port,
            None => self.host == "*" || matches!(port, 80 | 443),
        };
        has_port && self.has_host(host)
    }

    /// Whether this covers all that `other` does.
    pub fn includes(&self, other: &Self) -> bool {
        match other.port {
            Some(port) => self.covers(&other.host, port),
            None => self.port.is_none() && self.has_host(&other.host),
        }
    }

    /// Whether it covers some port of this host.
    pub fn has_host(&self, host: &str) -> bool {
        self.host.strip_prefix('*').map_or(self.host == host, |end| host.ends_with(end))
    }
}

impl FromStr for HostPattern {
    /// What is wrong, to follow the entry's name in a sentence. It never quotes the entry.
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (host, port) = split_port(text);
        let number = |port: &str| port.parse().ok().filter(|it| *it != 0 && !port.starts_with('+'));
        let port =
            port.map(|port| number(port).ok_or("needs a port from 1 to 65535")).transpose()?;
        let host = match host.strip_prefix("*.") {
            None if host == "*" => Some(host.to_owned()),
            None => canonical_host(host),
            Some(parent) => canonical_host(parent)
                .filter(|parent| address_of(parent).is_none())
                .map(|parent| format!("*.{parent}")),
        }
        .ok_or_else(|| fault(host))?;
        Ok(Self { host, port })
    }
}

fn fault(host: &str) -> &'static str {
    if !host.is_ascii() {
        "has letters outside ASCII; write the name in its xn-- form"
    } else if host.starts_with('.') || host.trim_start_matches("*.").contains('*') {
        "is not a pattern; a wildcard stands alone or first, as in *.example.com"
    } else if host.starts_with(|it: char| it.is_ascii_digit() || it == '[') {
        "is not a host; write an address as 192.0.2.1 or [2001:db8::1]"
    } else {
        "is not a host; write example.com, *.example.com or example.com:8443"
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.host)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

impl TryFrom<String> for HostPattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse().map_err(|fault| format!("a listed host {fault}"))
    }
}

impl From<HostPattern> for String {
    fn from(pattern: HostPattern) -> Self {
        pattern.to_string()
    }
}
