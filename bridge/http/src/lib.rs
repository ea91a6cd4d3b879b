//! What the runner and the local bridge both add to axum, so that every refusal is an `ErrorBody`
//! and every body is held to the protocol's limits.

mod reply;
mod request;
mod server;

pub use reply::{Answer, Refusal, json, no_route};
pub use request::{Json, Path, Query, Upload, is_secret, read_body};
pub use server::{join, listen, serve};
