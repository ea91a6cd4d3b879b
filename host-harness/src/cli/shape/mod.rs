//! Shaping a sandbox from the command line.

mod dotenv;
pub mod hidden_program;
pub mod mounts;
pub mod options;
mod search_path;
mod tools;
