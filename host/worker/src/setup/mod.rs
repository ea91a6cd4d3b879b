//! The host's custom images: a terminal in a sandbox, and a snapshot of what was done there.

pub mod doors;
mod methods;
