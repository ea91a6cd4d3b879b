//! Commands, from their start until they are forgotten.

mod abandoned;
mod connection;
mod drive;
mod ids;
mod pipes;
mod share;
mod socket;
mod starter;
mod state;
mod table;
mod widening;

pub use abandoned::cancel_when_abandoned;
pub use connection::connect;
pub use drive::drive;
pub use ids::{MOST_IDS, UsedIds, fingerprint};
pub use pipes::{Pipes, Stderr};
pub use share::Share;
pub use socket::Socket;
pub use state::{Command, Inbox, Streams};
pub use table::Table;
