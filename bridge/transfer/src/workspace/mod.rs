//! The round trip of a working tree: a sync sends what git lists and records it, and a pull merges
//! what the sandbox changed against that record.

mod changes;
mod client;
mod comparison;
mod contents;
mod edits;
mod found;
mod handle;
mod inheritance;
mod landing;
mod last_pull;
mod lines;
mod listing;
mod merge;
mod omissions;
mod overwritten;
mod plan;
mod proposal;
mod pull;
mod record;
mod report;
mod request;
mod rescue;
mod results;
mod selection;
mod server;
mod source;
mod stored;
mod sync;
mod tree;
mod undo;
mod verdict;
mod versions;
mod walk;
mod wanted;
mod work;

pub use handle::Workspace;
pub use inheritance::HeldRecord;
pub use plan::plan_for_empty;
pub use report::{Clash, Plan, Pulled, Undone, Unpulled};
pub use rescue::Rescued;
pub use selection::Selection;
pub(crate) use server::answer;
pub use undo::undo_pull;
pub use work::WorkRules;
