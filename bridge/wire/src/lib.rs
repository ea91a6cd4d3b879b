//! The HTTP messages that the plugin, the bridges and the runner share. `docs/internals/protocol.md` has
//! the routes that carry them.

pub mod body;
pub mod capability;
pub mod command;
pub mod duration;
pub mod egress;
pub mod error;
pub mod frame;
pub mod history;
pub mod ids;
pub mod ingress;
mod isolation;
pub mod lease;
pub mod preview;
pub mod protocol;
pub mod runner;
pub mod snapshot;
pub mod spec;
pub mod usage;

pub use protocol::{BRIDGE_HEADER, PREFIX, PREFIX_V1, PROTOCOL};

/// The largest request body.
pub const MAX_BODY_BYTES: usize = 8 << 20;
