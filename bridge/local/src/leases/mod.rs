//! The lease core joined to this machine's disk, clock and sandboxes. It decides nothing.

mod connections;
mod effects;
mod files;
mod history;
mod policy;
mod private;
mod recover;
mod sandboxes;
mod saves;
mod spending;
mod steps;
mod table;

pub use table::{Leases, no_sandbox};
