//! What the local bridge makes sandboxes from: bubblewrap and containers, with mounts, networks,
//! limits and variables.
#![cfg(target_os = "linux")]

#[path = "../../../bridge/runner/tests/support/client.rs"]
mod client;
mod containers;
mod endings;
mod limits;
mod machine;
mod mounts;
mod rig;
mod variables;
