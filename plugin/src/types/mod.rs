//! The values that operations and dialects pass to each other. Nothing here uses the network.

mod bridge;
pub mod grant;
mod isolation;
pub mod lease;
mod request;
mod status;
