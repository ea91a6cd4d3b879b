//! How a sandbox is made: a folder, a keeper, and under the keeper a runner in bubblewrap, in a
//! container or with no isolation.

mod bubblewrap;
mod cgroup;
mod client;
mod copies;
mod docker;
mod ending;
mod expiry;
mod fate;
mod folder;
mod handle;
pub mod keeper;
mod launcher;
mod layout;
mod leftovers;
mod mounts;
mod pasta;
mod pause;
mod plan;
mod programs;
mod refusal;
mod saved;
mod tree;
mod versioned;

pub use client::within;
pub use docker::image::pull as pull_image;
pub use docker::strays::remove as remove_engine_strays;
pub use ending::{clear, halt};
pub use expiry::{Expiry, now_ms};
pub use folder::{EGRESS_INSIDE, listen_for_all};
pub use handle::Sandbox;
pub use launcher::Launcher;
pub use saved::{handle, last_stop, save};
