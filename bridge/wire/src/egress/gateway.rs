//! The gateway at which a local sandbox's network ends: its addresses, and what it is told.

use std::net::{Ipv4Addr, Ipv6Addr};

use serde::{Deserialize, Serialize};

use super::decision::decide;
use super::messages::{Outbound, Verdict};
use super::policy::Egress;
use super::secrets::Secret;

/// The gateway itself. It answers DNS, and its other ports lead to those of the bridge's machine.
/// This and the next are in the range that is kept for benchmarks, so no real host has them.
pub const GATEWAY: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);
pub const SANDBOX: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 2);
pub const SANDBOX_V6: Ipv6Addr = Ipv6Addr::new(0x2001, 2, 0, 0, 0, 0, 0, 2);
/// The hardware address of the sandbox's end of its link.
pub const SANDBOX_MAC: [u8; 6] = [2, 0, 0, 0, 0, 2];
/// The largest packet on that link. A larger one means fewer system calls.
pub const MTU: usize = 65_520;

/// What a sandbox with a gateway has as `/etc/resolv.conf`.
pub fn resolver_config() -> String {
    format!("nameserver {GATEWAY}\n")
}

/// All that decides about a sandbox's outbound traffic. The default allows nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct Rules {
    pub egress: Egress,
    pub secrets: Vec<Secret>,
    /// Why nothing may leave at all, as a clause.
    pub halted: Option<String>,
}

impl Rules {
    pub fn decide(&self, outbound: &Outbound) -> Verdict {
        match &self.halted {
            Some(why) => Verdict::Blocked { message: format!("Blocked by the sandbox: {why}") },
            None => decide(&self.egress, &self.secrets, outbound),
        }
    }
}
