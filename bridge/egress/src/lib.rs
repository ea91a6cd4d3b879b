//! The proxy through which a local sandbox reaches its allowed hosts.
//!
//! It holds no rule and no secret: it asks about each tunnel and each request, and does as the
//! [`Verdict`](bridge_wire::egress::Verdict) says. It logs nothing.

mod authority;
mod connection;
mod crypto;
mod dial;
mod forward;
mod gate;
mod proxy;
mod refusal;
mod route;

pub use authority::Authority;
pub use proxy::Proxy;
pub use route::Route;
