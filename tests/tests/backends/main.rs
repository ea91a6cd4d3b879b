//! What the local bridge makes sandboxes from: bubblewrap and containers, with mounts, networks,
//! limits and variables, and how it keeps and copies their files.
#![cfg(target_os = "linux")]

#[path = "../../../bridge/runner/tests/support/client.rs"]
mod client;
mod clients;
mod confined;
mod containers;
mod copies;
mod endings;
mod instants;
mod limits;
mod machine;
mod mounts;
mod networks;
mod rig;
mod saving;
mod sleep;
mod variables;
