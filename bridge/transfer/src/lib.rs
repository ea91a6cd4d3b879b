//! Moves files and trees over a pair of reliable, blocking byte streams.
//!
//! The host calls [`push`] or [`pull`], and the sandbox answers either with [`serve`]. The two
//! sides take turns, so neither depends on buffering. A person's working tree goes through a
//! [`Workspace`] instead, which merges. `docs/files.md` has the rules, and
//! `docs/internals/transfer-format.md` the format.

mod content;
mod copy;
mod draft;
mod entry;
mod error;
mod exclude;
mod filter;
mod folder;
mod format;
mod gitignore;
pub mod history;
mod index;
mod job;
mod links;
mod mapping;
mod place;
mod receive;
mod remove;
mod sandbox;
mod saved;
mod scan;
mod send;
mod serve;
mod session;
mod shelf;
mod stream;
mod summary;
mod survey;
mod trail;
mod turn;
mod unpack;
#[cfg_attr(not(target_os = "linux"), path = "no_watch.rs")]
mod watch;
mod workspace;

pub use content::copy_sparse;
pub use copy::{copy_across, copy_in, copy_out};
pub use error::Error;
pub use folder::list_typed;
pub use format::Format;
pub use mapping::{Kind, Limits, Mapping, Progress, Totals};
pub use remove::remove_tree;
pub use sandbox::{Conversation, Sandbox};
pub use saved::{IN_A_FOLDER, with_saved};
pub use serve::serve;
pub use session::{pull, push};
pub use workspace::{
    Clash, HeldRecord, Plan, Pulled, Rescued, Selection, Undone, Unpulled, WorkRules, Workspace,
    plan_for_empty, undo_pull,
};
