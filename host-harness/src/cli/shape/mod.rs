//! Shaping a sandbox from the command line.

pub mod bounds;
pub mod hidden_program;
pub mod mounts;
pub mod options;
pub mod overlay;
mod search_path;
pub mod terms;
mod tools;
pub mod wanted;
