//! `--sync` and `--pull`: a folder goes into the workspace, and the sandbox's changes come back.

mod options;
pub mod report;
mod transfers;

pub use options::{Files, Options};
pub use transfers::{finish, watched};
