//! The bridge on this machine: auth, leases, and one runner for each. `docs/local-bridge.md` is
//! its manual.

mod options;
pub mod register;

pub use bridge::Bridge;
pub use options::{Isolation, Lifetime, Options, StartError};

cfg_select! {
    target_os = "linux" => {
        mod bridge;
        mod leases;
        mod routes;
        mod sandbox;
        mod store;
        mod tasks;
    }
    _ => {
        #[path = "unsupported.rs"]
        mod bridge;
    }
}
