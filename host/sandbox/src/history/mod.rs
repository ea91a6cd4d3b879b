//! The history of a lease's workspace: seeing its steps, going back to one, and starting anew from one.

mod reader;
mod revival;
mod steps;
mod undo;

pub use revival::Revived;
pub use steps::History;
pub use undo::WentBack;
