//! Ports of this machine that lead to ports in a sandbox. Each connection is a command of its own,
//! so it outlasts a cut link as a command does.

mod connection;
mod listener;
mod serve;
pub(crate) mod watch;

pub use listener::{Listener, Ports};
pub use serve::{Forward, shares_this_network};
pub use watch::refuse_ended;
