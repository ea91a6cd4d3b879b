//! The background bridge: one for each state folder, started on demand and gone when unused.

mod address;
pub mod client;
mod locks;
pub mod server;
mod variables;

pub use address::has_served;
pub use variables::Variables;
