//! The host's end of file transfers, which pack and unpack on a thread of their own.

mod connection;
mod streams;
mod sync;
mod transfer;

pub use connection::{Connection, Errand, Watcher};
pub use transfer::Transfer;
