//! How a sandbox is made: a folder, a keeper, and under the keeper a runner in bubblewrap, in a
//! container or with no isolation.

mod bubblewrap;
mod cgroup;
mod client;
mod docker;
mod expiry;
mod folder;
mod handle;
pub mod keeper;
mod launcher;
mod leftovers;
mod mounts;
mod pasta;
mod plan;
mod programs;
mod refusal;
mod remove;

pub use client::within;
pub use docker::image::pull as pull_image;
pub use expiry::{Expiry, now_ms};
pub use handle::{Sandbox, clear};
pub use launcher::Launcher;
