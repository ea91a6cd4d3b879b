//! Shaping a sandbox from the command line.

pub mod bounds;
pub mod hidden_program;
pub mod mounts;
pub mod options;
mod program_mounts;
mod search_path;
mod tools;
