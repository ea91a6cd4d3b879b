//! The runner's part of a workspace's history: it makes steps, and holds them until its bridge has them.

mod maker;
mod outbox;
mod wording;

pub use maker::{History, Occasion};
pub use wording::command_line;
