//! The values that operations and dialects pass to each other. Nothing here uses the network.

pub mod command;
pub mod description;
pub mod grant;
pub mod lease;
pub mod request;
