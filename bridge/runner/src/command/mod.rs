//! Commands, from their start until they are forgotten.

mod drive;
mod pipes;
mod starter;
mod state;
mod table;

pub use drive::{Launch, drive};
pub use pipes::Pipes;
pub use starter::RECONNECT_WITHIN;
pub use state::{Command, Inbox};
pub use table::Table;
