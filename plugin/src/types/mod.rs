//! The values that operations and dialects pass to each other. Nothing here uses the network.

mod bridge;
pub mod grant;
pub mod lease;
mod request;
mod status;
