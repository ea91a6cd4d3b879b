//! Docker, or Podman through the same API.

pub mod config;
pub mod engine;
pub mod image;
