//! The host's end of file transfers, which pack and unpack on a thread of their own.

mod connection;
mod streams;
mod sync;
pub mod transfer;
pub mod workspace;
