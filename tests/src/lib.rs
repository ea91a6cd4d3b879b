//! What the end-to-end tests share: the real binary, real bridges, and a client for the worker.

mod bridge;
mod canned;
mod cli;
mod json;
pub mod proxy;
pub mod raw;
mod tiers;
mod waiting;
mod worker;

pub use bridge::{Bridge, Kind, TOKEN};
pub use canned::Canned;
pub use cli::{Cli, Finished, binary, cargo, root};
pub use json::overlay;
pub use tiers::{
    BUSYBOX_IMAGE, DEBIAN_IMAGE, docker_host, has_bubblewrap, has_grpc, has_landlock, has_node,
    has_program, is_root,
};
pub use waiting::{PATIENCE, eventually, is_alive, signal};
pub use worker::Worker;
