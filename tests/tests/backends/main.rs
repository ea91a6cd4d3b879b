//! What the local bridge makes sandboxes from: bubblewrap and containers, with mounts, networks,
//! limits and variables, and how it keeps and copies their files.
#![cfg(target_os = "linux")]

mod authorities;
#[path = "../../../bridge/runner/tests/support/client.rs"]
mod client;
mod clients;
mod confined;
mod containers;
mod copies;
mod decrypted;
mod endings;
mod instants;
mod internet;
mod limits;
mod machine;
mod mounts;
mod networks;
mod proxied;
mod rig;
mod saving;
mod sleep;
mod usual_caps;
mod variables;
