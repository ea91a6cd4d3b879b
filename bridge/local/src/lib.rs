//! The bridge on this machine: auth, leases, and one runner for each. `docs/local-bridge.md` is
//! its manual.

mod options;
pub mod register;

pub use bridge::Bridge;
pub use options::{Isolation, Lifetime, Options, StartError};

#[cfg(target_os = "linux")]
mod bridge;
#[cfg(not(target_os = "linux"))]
#[path = "unsupported.rs"]
mod bridge;
#[cfg(target_os = "linux")]
mod leases;
#[cfg(target_os = "linux")]
mod routes;
#[cfg(target_os = "linux")]
mod sandbox;
#[cfg(target_os = "linux")]
mod store;
#[cfg(target_os = "linux")]
mod tasks;
