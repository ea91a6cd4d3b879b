//! [`Sandbox`], the one handle on a leased sandbox, and all that front ends share. It re-exports the
//! runtime that it is built on.

mod closing;
mod config;
pub mod dotenv;
pub mod forward;
pub mod git;
mod history;
pub mod random;
mod renewal;
mod sandbox;
mod saved;
mod snapshot_record;
pub mod ssh;
pub mod words;
mod work;
mod workspace;

pub use bridge_transfer::history::Restored;
pub use bridge_transfer::{
    Clash, Kind as MappingKind, Limits as TransferLimits, Mapping, Plan, Progress, Pulled,
    Selection, Totals as Copied, Undone, Unpulled,
};
pub use closing::Closed;
pub use config::{Config, RepeatedKey};
pub use history::{History, Revived, WentBack};
pub use host_runtime::*;
pub use renewal::Renewal;
pub use sandbox::Sandbox;
pub use saved::SavedWork;
pub use snapshot_record::delete_snapshot;
pub use work::NOT_WORK;
pub use workspace::{Workspace, can_write_in, private_folder};
