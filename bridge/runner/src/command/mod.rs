//! Commands, from their start until they are forgotten.

mod abandoned;
mod connection;
mod drive;
mod ids;
mod pipes;
mod share;
mod starter;
mod state;
mod table;
mod widening;

pub use abandoned::cancel_when_abandoned;
pub use connection::connect;
pub use drive::{Launch, drive};
pub use ids::{MOST_IDS, UsedIds, fingerprint};
pub use pipes::Stderr;
pub use share::Connections;
pub use state::{Command, Inbox, Streams};
pub use table::Table;
