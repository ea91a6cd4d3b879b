//! The bridge on this machine: auth, leases, and one runner for each. `docs/local-bridge.md` is
//! its manual.

mod options;
pub mod proxy;

pub use bridge::Bridge;
pub use options::{
    Allowed, AllowedMount, Isolation, Lifetime, Options, SandboxOptions, StartError,
};
#[cfg(target_os = "linux")]
pub use sandbox::{keeper::runner_main, now_ms, pull_image};
#[cfg(not(target_os = "linux"))]
pub use {bridge::pull_image, bridge_runner::main as runner_main};

#[cfg(target_os = "linux")]
mod authority;
#[cfg(target_os = "linux")]
mod bridge;
#[cfg(not(target_os = "linux"))]
#[path = "unsupported.rs"]
mod bridge;
#[cfg(target_os = "linux")]
mod certificate;
#[cfg(target_os = "linux")]
mod disk;
#[cfg(target_os = "linux")]
mod leases;
#[cfg(target_os = "linux")]
mod logs;
#[cfg(target_os = "linux")]
mod replies;
#[cfg(target_os = "linux")]
mod routes;
#[cfg(target_os = "linux")]
mod sandbox;
#[cfg(target_os = "linux")]
mod store;
#[cfg(target_os = "linux")]
mod tasks;
#[cfg(target_os = "linux")]
mod tls;
#[cfg(target_os = "linux")]
mod usage;
#[cfg(target_os = "linux")]
mod vault;
#[cfg(target_os = "linux")]
mod visits;
