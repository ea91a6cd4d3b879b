//! The lease core joined to this machine's disk, clock and sandboxes. It decides nothing.

mod recover;
mod sandboxes;
mod steps;
mod table;

pub use table::Leases;
