//! The round trip of a working tree: a sync sends what git lists and records it, and a pull merges
//! what the sandbox changed against that record. These speak version 4 of the stream.

mod changes;
mod client;
mod contents;
mod edits;
mod handle;
mod inheritance;
mod landing;
mod listing;
mod merge;
mod overwritten;
mod plan;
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
mod walk;
mod wanted;

pub use handle::Workspace;
pub use inheritance::HeldRecord;
pub use plan::plan_for_empty;
pub use report::{Clash, Plan, Pulled, Unpulled};
pub use rescue::{Rescued, WorkRules};
pub use selection::Selection;
pub(crate) use server::answer;
