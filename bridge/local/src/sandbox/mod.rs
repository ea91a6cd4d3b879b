//! How a sandbox is made: a folder, a keeper, and under the keeper a runner in bubblewrap, in a
//! container, under Landlock or with no isolation.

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
mod isolations;
pub mod keeper;
mod landlock;
mod launcher;
mod layout;
mod leftovers;
mod mounts;
mod orders;
mod pause;
mod plan;
mod programs;
mod refusal;
mod reserve;
mod saved;
mod seccomp;
mod threads;
mod tree;
mod versioned;

pub use client::within;
pub use docker::image::pull as pull_image;
pub use docker::strays::remove as remove_engine_strays;
pub use ending::{clear, halt};
pub use expiry::{Expiry, now_ms};
pub use folder::EGRESS_INSIDE;
pub use handle::Sandbox;
pub use launcher::Launcher;
pub use saved::{handle, last_stop, save};
