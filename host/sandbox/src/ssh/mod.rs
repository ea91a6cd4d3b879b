//! An ssh server for a sandbox that has none. The protocol ends on this machine, and each channel
//! is a command, so a session outlasts a cut link as a command does.

mod channel;
mod handler;
mod server;

pub use server::Server;
