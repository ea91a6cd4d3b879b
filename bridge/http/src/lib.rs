//! What the runner and the local bridge both add to axum, so that every refusal is an `ErrorBody`
//! and every body is held to the protocol's limits.

mod half_close;
mod reply;
mod request;
mod server;

pub use reply::{Answer, Refusal, json, no_route};
pub use request::{Json, Path, Query, Upload, is_secret, read_body};
pub use server::{MOST_HEADERS, MayHalfClose, join, listen, serve};
