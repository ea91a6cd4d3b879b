//! `sync`, `diff` and `pull`, and the options that do the same: a folder goes into the workspace, and the sandbox's
//! changes come back.

mod diff;
mod folder;
mod options;
mod pull;
mod pulled;
pub mod report;
mod send;

pub use diff::Diff;
pub use options::{Files, Options};
pub use pull::Pull;
pub use send::Sync;
