//! Starting, watching and ending processes.

mod cpu;
pub mod handover;
pub mod host_name;
mod link;
mod nursery;
mod own;
mod pool;
mod signals;
mod spawn;
mod supervisor;
mod thread;
mod tool;
pub mod tree;

pub use cpu::cpu_ms;
pub use link::{Job, Order, Report, receive as receive_descriptors, send as send_descriptors};
pub use own::{fork, pollable, prepare, spawn_tied, take_secret};
pub use pool::{Pool, Supervisor};
pub use spawn::DEFAULT_PATH;
pub use supervisor::GRACE;
pub use thread::on_thread;
