//! The round trip of a working tree: a sync sends what git lists and records it, and a pull merges
//! what the sandbox changed against that record.

pub(crate) mod built;
mod changes;
mod client;
mod comparison;
mod contents;
pub(crate) mod edits;
mod found;
mod handle;
mod inheritance;
mod landing;
mod last_pull;
mod lines;
pub(crate) mod listing;
mod merge;
mod omissions;
mod overwritten;
mod plan;
mod proposal;
mod pull;
pub(crate) mod record;
mod report;
mod request;
mod rescue;
mod results;
mod selection;
mod server;
mod source;
pub(crate) mod stored;
mod sync;
pub(crate) mod tree;
mod undo;
mod verdict;
pub(crate) mod versions;
mod walk;
mod wanted;
mod work;

pub use handle::Workspace;
pub use inheritance::HeldRecord;
pub use plan::plan_for_empty;
pub use report::{Clash, Plan, Pulled, Undone, Unpulled};
pub use rescue::Rescued;
pub use selection::Selection;
pub(crate) use server::{Links, answer};
pub use undo::undo_pull;
pub use work::WorkRules;
