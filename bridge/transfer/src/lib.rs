//! Moves files and trees over a pair of reliable, blocking byte streams.
//!
//! The host calls [`push`] or [`pull`], and the sandbox answers either with [`serve`]. The two
//! sides take turns, so neither depends on buffering. `docs/files.md` has the rules and the format.

mod entry;
mod error;
mod exclude;
mod filter;
mod folder;
mod gitignore;
mod job;
mod mapping;
mod place;
mod receive;
mod scan;
mod send;
mod session;
mod stream;
mod survey;
mod trail;
mod unpack;

pub use error::Error;
pub use mapping::{Kind, Limits, Mapping, Progress, Totals};
pub use session::{pull, push, serve};
