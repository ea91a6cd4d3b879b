//! Messages about a lease's ingress: the one port that its host may reach at the bridge's own origin.

use serde::{Deserialize, Serialize};

use crate::ids::{Generation, LeaseId};

/// Holds a [`Pass`]. Cloudflare's logs hide a header with "secret" in its name.
pub const HEADER: &str = "evermore-ingress-secret";
/// The only hosts that a local bridge's [`Certificate`] is for.
pub const LOOPBACK_HOSTS: [&str; 3] = ["127.0.0.1", "::1", "localhost"];

/// The body of `POST …/ingress`. It takes the place of any earlier one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ingress {
    pub port: u16,
    /// Whoever knows it may reach the port.
    pub key: Generation,
}

/// What a request shows to be let in. The host chooses the path, so this has to name the lease.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pass {
    pub lease: LeaseId,
    pub ingress: Ingress,
}

impl Pass {
    pub fn header_value(&self) -> String {
        format!("{}:{}:{}", self.lease, self.ingress.port, self.ingress.key)
    }

    pub fn parse(header_value: &str) -> Option<Self> {
        let (lease, rest) = header_value.split_once(':')?;
        let (port, key) = rest.split_once(':')?;
        let ingress = Ingress { port: port.parse().ok()?, key: key.parse().ok()? };
        Some(Self { lease: lease.parse().ok()?, ingress })
    }
}

/// The certificate with which a local bridge answers TLS. It is its own authority, and can issue no other.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Certificate {
    pub pem: String,
    /// The file that has it, on the bridge's machine.
    pub path: String,
    pub made_at: u64,
}
