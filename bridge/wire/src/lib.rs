//! The HTTP messages that the plugin, the bridges and the runner share. `docs/protocol.md` has
//! the routes that carry them.

pub mod body;
pub mod capability;
pub mod command;
pub mod duration;
pub mod egress;
pub mod error;
pub mod frame;
pub mod ids;
pub mod lease;
pub mod preview;
pub mod runner;
pub mod snapshot;
pub mod spec;
pub mod usage;

/// Where the routes of the current protocol begin.
pub const PREFIX: &str = "/api/evermore-sandbox/v2";
/// Where the routes of the 0.1 bridge begin.
pub const PREFIX_V1: &str = "/api/evermore-sandbox/v1";
/// The header that marks a reply as coming from one of our bridges.
pub const BRIDGE_HEADER: &str = "evermore-bridge";
/// The value of [`BRIDGE_HEADER`].
pub const PROTOCOL: u32 = 2;
/// The largest request body.
pub const MAX_BODY_BYTES: usize = 8 << 20;
