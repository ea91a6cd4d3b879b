//! Docker, or Podman through the same API.

pub mod config;
pub mod engine;
pub mod files;
pub mod image;
pub mod strays;
mod volumes;
