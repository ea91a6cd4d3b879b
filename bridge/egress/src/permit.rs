//! Where a connection is going, and its leave to go there.

use std::net::IpAddr;
use std::sync::Arc;

use bridge_wire::egress::Outbound;
use bridge_wire::egress::gateway::Rules;

use crate::machine::{Place, place_of};

/// Where a connection is going.
#[derive(Clone)]
pub struct Target {
    pub host: String,
    pub port: u16,
    /// The one address of that host which the sandbox chose, if it was told any.
    pub address: Option<IpAddr>,
}

impl Target {
    pub fn outbound(&self, secure: bool, headers: Vec<(String, String)>) -> Outbound {
        Outbound { host: self.host.clone(), port: self.port, secure, headers }
    }
}

/// Leave to go to a target.
#[derive(Clone)]
pub struct Permit {
    pub target: Target,
    pub decrypts: bool,
    /// This very name is listed, so it may lead anywhere.
    pub may_be_private: bool,
    pub rules: Arc<Rules>,
}

impl Permit {
    pub fn admits(&self, address: IpAddr) -> bool {
        self.may_be_private
            || self.rules.egress.admits(address.to_canonical())
                && place_of(address) == Place::Elsewhere
    }
}
