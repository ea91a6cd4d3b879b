//! The gateway at which a local sandbox's network ends, outside the sandbox.
//!
//! It is the sandbox's name server and the far end of each of its connections, so no program has
//! to know of it. It goes by the [`Rules`](bridge_wire::egress::gateway::Rules) that it was last
//! given, and logs nothing.
#![cfg(target_os = "linux")]

mod authority;
mod closing;
mod connection;
mod crypto;
mod datagrams;
mod dial;
mod forward;
mod gate;
mod gateway;
mod inner;
mod machine;
mod names;
mod packets;
mod permit;
mod proxies;
mod question;
mod refusal;
mod requests;
mod resolver;
mod route;
mod stack;
mod uplink;

pub use authority::{Authority, self_signed};
pub use crypto::provider as crypto_provider;
pub use gateway::Gateway;
pub use machine::{Place, place_of};
pub use route::Route;
