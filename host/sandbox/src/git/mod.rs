//! Git between this machine and a sandbox, by git's own transport carried over a command.
//!
//! [`Outgoing`] gives a sandbox a repository's branch, history and index, and [`fetch`] brings back
//! the commits made there. A [`Patch`] shows changed files. `docs/git.md` has the rules.

mod channel;
mod commits;
mod fetch;
mod filtered;
mod index;
mod merging;
mod offer;
mod outgoing;
mod patch;
mod program;
mod repository;
mod setting_aside;
mod settings;
mod stamp;
mod standing;

pub use channel::Channel;
pub use commits::{WayOut, branch_all_work};
pub(crate) use commits::{bundle_commits, fetched_into, note_all_copied};
pub(crate) use fetch::fetch_bundles;
pub use fetch::{Fetched, FetchedBranch, fetch};
pub use outgoing::{KeptBranch, Outgoing};
pub(crate) use patch::temporary_folder;
pub use patch::{ChangedFile, Patch};
pub use repository::Repository;
pub use setting_aside::SetAside;
pub use stamp::stamp;
pub use standing::{Course, Standing};
