//! The address of a bridge.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::{Host, Position, Url};

/// What people paste along with the address. Routes are added to it later.
const API_PREFIXES: [&str; 2] = ["/api/evermore-sandbox", "/api/paperclip-sandbox"];

/// `https`, or `http` on loopback, with no credentials, query, API prefix or final slash.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Value", into = "String")]
pub struct BridgeUrl {
    pub secure: bool,
    pub authority: String,
    /// Where the bridge is mounted; usually empty.
    pub base_path: String,
    pub is_loopback: bool,
}

impl BridgeUrl {
    /// An IPv6 address has no brackets.
    pub fn host(&self) -> &str {
        let with_port = self.port().and(self.authority.rsplit_once(':'));
        with_port.map_or(&*self.authority, |(host, _)| host).trim_matches(['[', ']'])
    }

    /// None for the scheme's own.
    pub fn port(&self) -> Option<u16> {
        self.authority.rsplit_once(':')?.1.parse().ok()
    }
}

impl fmt::Display for BridgeUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.secure { "https" } else { "http" };
        write!(f, "{scheme}://{}{}", self.authority, self.base_path)
    }
}

impl From<BridgeUrl> for String {
    fn from(url: BridgeUrl) -> Self {
        url.to_string()
    }
}

impl TryFrom<Value> for BridgeUrl {
    type Error = &'static str;

    /// An error never quotes the text, which may have a password in it or be the token.
    fn try_from(value: Value) -> Result<Self, &'static str> {
        const MALFORMED: &str = "must be a full URL that starts with https://, such as https://sandbox-bridge.example.workers.dev";
        let text = value.as_str().unwrap_or_default();
        if text.matches("://").count() != 1 || text.contains(char::is_whitespace) {
            return Err(MALFORMED);
        }
        if !text.is_ascii() {
            return Err("must be plain ASCII; write an international name in its xn-- form");
        }
        let url = Url::parse(text).map_err(|_| MALFORMED)?;
        let loopback = match url.host().ok_or(MALFORMED)? {
            Host::Domain(name) => name == "localhost",
            Host::Ipv4(address) => address.is_loopback(),
            Host::Ipv6(address) => address.is_loopback(),
        };
        match url.scheme() {
            "http" if !loopback => {
                return Err(
                    "must use https:// unless the bridge is on this machine (localhost), or the token would travel in the clear",
                );
            }
            "http" | "https" => {}
            _ => return Err(MALFORMED),
        }
        if url.port() == Some(0) {
            return Err(MALFORMED);
        }
        if !url.username().is_empty() || url.password().is_some() {
            return Err("must not hold a user name or password; the token goes in bridgeAuthToken");
        }
        if url.query().is_some() || url.fragment().is_some() {
            return Err("must not have a `?` or `#` part; remove it");
        }
        let path = url.path();
        let is_prefix = |rest: &str| {
            API_PREFIXES.iter().any(|api| {
                rest.strip_prefix(api).is_some_and(|r| r.is_empty() || r.starts_with('/'))
            })
        };
        let end = path.match_indices('/').map(|(at, _)| at).find(|&at| is_prefix(&path[at..]));
        Ok(Self {
            secure: url.scheme() == "https",
            authority: url[Position::BeforeHost..Position::AfterPort].to_owned(),
            base_path: path[..end.unwrap_or(path.len())].trim_end_matches('/').to_owned(),
            is_loopback: loopback,
        })
    }
}
